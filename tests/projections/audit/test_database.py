"""Verifying a ledger where it lives, after its administrator has been at it."""

import asyncio
import secrets
import subprocess

import pytest
from psycopg.conninfo import make_conninfo

from ledger.embedded.programs import find_programs
from ledger.store import scan
from projections.audit.checkpoints import take_checkpoint
from projections.audit.export import export
from projections.audit.faults import Fault
from projections.audit.replay import Cut, balances_in_database
from projections.audit.verify import verify_database
from projections.engine import changes
from projections.engine.definition import SCHEMA, checkpoint, metadata
from projections.engine.rebuild import rebuild
from tests.projections.audit.logs import as_administrator, rechained, store_at, trading_ledger
from tests.support.postgres import sql


@pytest.fixture
async def store(database_url):
    async with trading_ledger(database_url, 40) as store:
        yield store


async def fault_in(store, *checkpoints, **options):
    fault = (await verify_database(store, checkpoints, **options)).fault
    return fault and (fault.check, fault.position)


async def exported(store):
    return b"".join([lines async for lines in export(store.database, await store.head())])


async def test_projections_do_not_depend_on_batches_or_on_what_the_runner_remembers(database_url, monkeypatch):
    async with trading_ledger(database_url, 600) as store:
        monkeypatch.setattr(scan, "BATCH", 211)
        monkeypatch.setattr(changes, "_REMEMBERED", 3)
        result = await verify_database(store, [await take_checkpoint(store)])

        assert result.passed == ["chain", "checkpoints", "rules", "keys", "projections"], result.fault
        assert result.projections_position == result.position == await store.head()


async def test_edited_reordered_and_removed_events_are_caught_earliest_first(store, database_url):
    as_administrator(database_url, "UPDATE events SET data = data || ' ' WHERE position = 90")
    assert await fault_in(store) == ("chain", 90)

    as_administrator(database_url, "UPDATE events SET position = position + 1000 WHERE position IN (60, 61)")
    as_administrator(database_url, "UPDATE events SET position = 1121 - position WHERE position > 1000")
    assert await fault_in(store) == ("chain", 60)

    as_administrator(database_url, "DELETE FROM events WHERE position = 30")
    assert await fault_in(store) == await fault_in(store, chain_only=True) == ("chain", 30)
    with pytest.raises(Fault, match="Position 30"):
        await balances_in_database(store, Cut(at_position=30))

    as_administrator(database_url, "DELETE FROM events")
    assert await fault_in(store) == ("chain", 1)


async def test_a_recomputed_chain_with_rebuilt_projections_is_caught_by_a_checkpoint(store, database_url):
    kept = await take_checkpoint(store)
    log = await store.read_log(0, 1000)
    forged = rechained(e._replace(data=e.data.replace("99,", "98,")) if e.position in (2, 4) else e for e in log)
    as_administrator(
        database_url,
        "UPDATE events e SET data = f.data, hash = f.hash FROM unnest(%s::text[], %s::bytea[]) "
        "WITH ORDINALITY f(data, hash, position) WHERE e.position = f.position",
        ([event.data for event in forged], [event.hash for event in forged]),
    )

    assert (await fault_in(store))[0] == "projections"
    await rebuild(store)
    assert await fault_in(store) is None
    assert await fault_in(store, kept) == ("checkpoints", kept.position)


async def test_a_cut_tail_with_rebuilt_projections_is_caught_by_a_checkpoint(store, database_url):
    kept = await take_checkpoint(store)
    as_administrator(database_url, "DELETE FROM events WHERE position > 100")

    assert await fault_in(store) == ("projections", 101)
    await rebuild(store)
    assert await fault_in(store) is None
    assert await fault_in(store, kept) == ("checkpoints", 101)


async def test_a_forgotten_key_is_caught(store, database_url):
    as_administrator(database_url, "DELETE FROM idempotency_keys WHERE key = 'order-1-press-1'")
    assert await fault_in(store) == ("keys", 2)


async def test_an_event_hidden_before_the_first_is_caught(store, database_url):
    as_administrator(
        database_url,
        "ALTER TABLE events DROP CONSTRAINT events_position_check; "
        "INSERT INTO events (position, stream, version, type, schema, occurred_at, recorded_at, actor, data, hash) "
        "SELECT 0, 'payment:order-0', 1, type, schema, occurred_at, recorded_at, actor, data, hash "
        "FROM events WHERE position = 2",
    )
    assert await fault_in(store) == ("chain", None)


async def test_an_altered_projection_is_named_and_a_rebuild_mends_it(store, database_url):
    ((charge, amount),) = sql(database_url, f"SELECT id, amount FROM {SCHEMA}.charges ORDER BY id LIMIT 1")
    sql(database_url, f"UPDATE {SCHEMA}.charges SET amount = 1 WHERE id = %s", [charge])
    assert f"id {charge} has amount 1, not {amount}." in (await verify_database(store)).fault.detail

    await rebuild(store)
    assert await fault_in(store) is None


async def test_a_row_that_the_log_does_not_give_is_named(store, database_url):
    sql(database_url, f"INSERT INTO {SCHEMA}.people VALUES ('nobody', 'nobody')")

    assert "nobody does not belong" in (await verify_database(store)).fault.detail


async def test_a_row_missing_from_any_table_is_caught(store, database_url):
    tables = [table for table in metadata.sorted_tables if table is not checkpoint]
    filled = [table for table in tables if sql(database_url, f"SELECT 1 FROM {table} LIMIT 1")]
    assert len(filled) > 5

    # Last first, as the first table that differs is the one named.
    for table in reversed(filled):
        sql(database_url, f"DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table})")
        assert f"The table {table.name} is not" in (await verify_database(store)).fault.detail


async def test_a_dump_restored_in_another_time_zone_verifies_and_exports_the_same(store, database_url, postgres):
    programs = find_programs(None)
    dump = await asyncio.to_thread(subprocess.check_output, [programs / "pg_dump", "--no-owner", database_url])

    with postgres.database(migrated=False) as copy:
        restore = [programs / "psql", "--quiet", "-v", "ON_ERROR_STOP=1", copy]
        await asyncio.to_thread(subprocess.check_output, restore, input=dump)
        ((name,),) = sql(copy, "SELECT current_database()")
        sql(
            copy,
            f"ALTER DATABASE {name} SET timezone = 'Asia/Kathmandu'",
        )
        async with store_at(copy) as restored:
            assert "projections" in (await verify_database(restored, [await take_checkpoint(store)])).passed
            assert await exported(restored) == await exported(store)


async def test_a_role_that_may_only_read_can_verify(store, database_url, postgres):
    role = f"auditor_{secrets.token_hex(4)}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{role}' IN ROLE pg_read_all_data")

    async with store_at(make_conninfo(database_url, user=role, password=role)) as reading:
        assert "projections" in (await verify_database(reading)).passed
