"""Rebuilding and following the log, beside readers, rivals and crashes."""

import asyncio
import signal

import psycopg
import pytest
from structlog.testing import capture_logs

from benchmarks import shop_year
from ledger.domain.refusals import Code, Refusal
from ledger.store import scan
from ledger.store.records import Append, Write
from projections.audit.verify import verify_database
from projections.books.report import read_balances
from projections.engine import reader
from projections.engine import rebuild as rebuilding
from projections.engine.changes import ChangeReader, UnreadableEvent
from projections.engine.definition import SCHEMA, metadata
from projections.engine.follower import Follower
from projections.engine.reader import Reader
from projections.engine.rebuild import DRAFT, rebuild
from projections.engine.schema import is_built
from projections.engine.writer import LostTurn, Projector
from tests.projections.audit.logs import NOON, as_administrator, trading_ledger
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.processes import ONCELEDGER, environment
from tests.support.waiting import eventually


async def balances(store, **options):
    async with Reader(store).snapshot(**options) as snapshot:
        return await read_balances(snapshot)


async def is_sound(store):
    result = await verify_database(store)
    return result.ok and result.projections_position == result.position


def draft_position(url):
    try:
        return sql(url, f"SELECT max(position) FROM {DRAFT}.checkpoint")[0][0]
    except psycopg.errors.UndefinedTable:
        return None


async def one_more_charge(store):
    events = [entry.event for entry in shop_year.entries(1, NOON)]
    other = [event.model_copy(update={"charge_id": "chg_late"}) for event in events]
    await store.append(Append([Write("payment:late", 0, other)], "shop", NOON))


async def test_readers_see_whole_figures_throughout_rebuilds_while_charges_flow(ledger, monkeypatch):
    store, paid = ledger.services.store, 0
    for paid in range(1, 4):
        await ledger.charge(f"before-{paid}")
    monkeypatch.setattr(scan, "BATCH", 4)

    async def rebuild_twice_at_once():
        await asyncio.gather(rebuild(store), rebuild(store))

    async def read_all_along():
        while not rebuilding_task.done():
            at_least, page = paid, await ledger.read("/v1/balances")
            sales = sum(row["credits"] for row in page["data"] if row["account"] == "sales")
            assert sales >= 4999 * (3 if page["stale"] else at_least)

    async def charge_all_along():
        nonlocal paid
        while not rebuilding_task.done():
            await ledger.charge(f"during-{paid}")
            paid += 1

    rebuilding_task = asyncio.create_task(rebuild_twice_at_once())
    await asyncio.gather(rebuilding_task, read_all_along(), read_all_along(), charge_all_along())

    await eventually(lambda: is_sound(store))
    assert (await ledger.balances())["sales"] == -4999 * paid


async def test_the_switch_waits_for_a_report_and_a_kill_then_harms_nothing(database_url, settings):
    async with trading_ledger(database_url, 30) as store:
        head, before = await store.head(), await balances(store)
        async with Reader(store).snapshot(timeout_seconds=None) as report:
            process = await asyncio.create_subprocess_exec(ONCELEDGER, "rebuild", env=environment(settings))
            try:
                waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
                await eventually(lambda: sql(database_url, waiting, [f"{SCHEMA}.checkpoint"]))
                assert await balances(store) == await read_balances(report) == before
            finally:
                process.kill()
                await process.wait()
            await eventually(lambda: not sql(database_url, waiting, [f"{SCHEMA}.checkpoint"]))

        assert draft_position(database_url) == head
        assert await balances(store) == before
        assert await rebuild(store) == head
        assert draft_position(database_url) is None
        assert await is_sound(store)


async def test_a_rebuild_that_dies_half_way_is_never_shown(database_url, monkeypatch):
    def die(position, _):
        if position > 40:
            raise ConnectionAbortedError

    async with trading_ledger(database_url, 30) as store:
        before = await balances(store)
        monkeypatch.setattr(scan, "BATCH", 20)
        with pytest.raises(ConnectionAbortedError):
            await rebuild(store, die)

        assert 0 < draft_position(database_url) < before.position
        assert await balances(store) == before
        await rebuild(store)
        assert await balances(store) == before


async def test_a_batch_is_turned_away_once_another_runner_or_build_has_taken_its_place(database_url):
    async with trading_ledger(database_url, 5) as store:

        async def write_late(place):
            async def log():
                yield await ChangeReader(store).changes(await store.read_log(place.position, 10))

            with pytest.raises(LostTurn):
                await Projector(store.database.run, place).project(log())

        of_old_build, _ = await Follower(store).standing()
        await rebuild(store)
        overtaken, _ = await Follower(store).standing()
        await one_more_charge(store)

        await write_late(of_old_build)
        await Follower(store).catch_up()
        caught_up = await balances(store)
        await write_late(overtaken)
        assert await balances(store) == caught_up


async def test_a_frozen_projector_loses_its_turn_and_wakes_harmless(database_url, serve):
    async with trading_ledger(database_url, 700) as store:
        sql(database_url, f"TRUNCATE {', '.join(map(str, metadata.sorted_tables))}")
        sql(database_url, f"INSERT INTO {SCHEMA}.checkpoint VALUES (0)")
        # Its first write is held up at the database, so that it freezes with that batch in hand.
        async with await psycopg.AsyncConnection.connect(database_url) as obstacle:
            await obstacle.execute(f"LOCK {SCHEMA}.postings")
            frozen = await serve(only="projector")
            blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
            await eventually(lambda: sql(database_url, blocked, [f"{SCHEMA}.postings"]))
            frozen.signal(signal.SIGSTOP)

        assert await Follower(store).catch_up() == await store.head()
        frozen.signal(signal.SIGCONT)
        await one_more_charge(store)
        await eventually(lambda: caught_up(store))
        whole = await balances(store)
        await frozen.kill()
        await rebuild(store)
        assert await balances(store) == whole


async def caught_up(store):
    return await Reader(store).lag() == 0


async def test_an_unknown_event_stops_the_projections_just_before_it_and_loudly(database_url, settings, monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 0)
    async with trading_ledger(database_url, 5) as store:
        head = await store.head()
        await one_more_charge(store)
        as_administrator(database_url, "UPDATE events SET type = 'ChargeTeleported' WHERE position = %s", [head + 2])

        with capture_logs() as logs:
            async with running_ledger(settings, roles=["projector"]) as ledger:
                (stopped, *_) = await eventually(lambda: [line for line in logs if line["log_level"] == "error"])
                page = await ledger.read("/v1/balances")
                past_it = await ledger.get("/v1/balances", params={"at_position": head + 2})

        assert f"position {head + 2}" in stopped["detail"] and "ChargeTeleported" in stopped["detail"]
        assert (page["position"], page["stale"]) == (head + 1, True)
        assert (past_it.status_code, past_it.json()["code"]) == (503, "reports_behind")
        with pytest.raises(UnreadableEvent):
            await rebuild(store)
        assert (await balances(store)).position == head + 1


async def test_a_ledger_whose_tables_a_migration_dropped_takes_charges_at_once_and_builds_them_itself(
    database_url, settings, monkeypatch
):
    monkeypatch.setattr(rebuilding, "_QUICK", 10)
    async with trading_ledger(database_url, 10) as store:
        sql(database_url, f"DROP SCHEMA {SCHEMA} CASCADE")

        async with running_ledger(settings, roles=["worker"]) as ledger:
            assert (await ledger.charge("new"))["status"] == "succeeded"
        with monkeypatch.context() as impatient, pytest.raises(Refusal) as refused:
            impatient.setattr(reader, "PATIENCE_SECONDS", 0)
            await balances(store)
        assert refused.value.code is Code.REPORTS_BEHIND

        async with running_ledger(settings, roles=["projector"]):
            await eventually(lambda: is_built(store.database.run))
        assert await is_sound(store)


async def test_a_rebuild_replaces_tables_of_another_shape(database_url):
    async with trading_ledger(database_url, 5) as store:
        sql(database_url, f"DROP TABLE {SCHEMA}.postings")

        await rebuild(store)

        assert await is_sound(store)


async def test_lost_work_rows_are_made_again_from_the_log(database_url, settings, provider):
    async with running_ledger(settings) as ledger:
        paid = await ledger.charge("paid")
        await ledger.charge("settled")
    async with running_ledger(settings, roles=[]) as ledger:
        refund = await ledger.do(f"/v1/charges/{paid['id']}/refunds", {"amount": 999})
        waiting = [await ledger.do("/v1/charges", order(reference)) for reference in ("lost", "behind", "intact")]
        rows = "SELECT subject, version, lane FROM work ORDER BY subject"
        before = sql(database_url, rows)
        sql(database_url, "DELETE FROM work WHERE subject IN ('payment:paid', 'payment:lost')")
        sql(database_url, "UPDATE work SET version = 7 WHERE subject = 'payment:behind'")
        sql(database_url, "UPDATE work SET tries = 3 WHERE subject = 'payment:intact'")

        await rebuild(ledger.services.store)

    assert sql(database_url, rows) == before
    assert sql(database_url, "SELECT subject FROM work WHERE tries = 3") == [("payment:intact",)]
    async with running_ledger(settings) as ledger:
        for unsettled in (refund, *waiting):
            await ledger.settled(unsettled["id"])
    assert provider.kept() == {"paid": 4000} | dict.fromkeys(("settled", "lost", "behind", "intact"), 4999)


async def test_a_reader_that_finds_no_checkpoint_for_an_instant_looks_again(database_url):
    async with trading_ledger(database_url, 3) as store:
        waiting = Reader(store)
        assert await waiting.lag() == 0
        sql(database_url, f"ALTER TABLE {SCHEMA}.checkpoint RENAME TO away")
        assert await waiting.lag() == await store.head()
        sql(database_url, f"ALTER TABLE {SCHEMA}.away RENAME TO checkpoint")

        async with waiting.snapshot() as snapshot:
            assert snapshot.position == await store.head()
