"""The set-up in docs/operations.md: one role migrates, and another runs."""

import secrets
from urllib.parse import urlsplit

import psycopg
import pytest

from ledger.store.database import Database
from ledger.store.grants import grant_service
from ledger.store.schema import UnusableDatabase, migrate
from projections.projection import SCHEMA
from projections.rebuild import rebuild
from tests.processes.shop import Shop
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.upgrade import released

BEYOND_THE_SERVICE = [
    "UPDATE events SET actor = 'someone'",
    "DELETE FROM idempotency_keys",
    "TRUNCATE work",
    "ALTER TABLE events DISABLE TRIGGER append_only",
    "SET session_replication_role = replica",
    "DROP TABLE events",
    "DROP FUNCTION append_batch",
    "CREATE TABLE public.mine ()",
    "DELETE FROM alembic_version",
]
CLOSED_TABLES = """
    SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
    AND NOT (has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT'))"""


@pytest.fixture
def roles(postgres):
    """The URLs of an empty database, for its owner and for the service."""
    owner, service = (f"{job}-{secrets.token_hex(4)}" for job in ("owner", "Service"))
    postgres.execute(f"""CREATE ROLE "{service}" LOGIN PASSWORD 'test'""")
    postgres.execute(f"""CREATE ROLE "{owner}" LOGIN PASSWORD 'test' IN ROLE "{service}" """)
    with postgres.database(migrated=False) as url:
        postgres.execute(f"""ALTER DATABASE {urlsplit(url).path[1:]} OWNER TO "{owner}" """)
        yield [f"postgresql://{role}:test@{url.partition('@')[2]}" for role in (owner, service)]
    postgres.execute(f"""DROP ROLE "{owner}", "{service}" """)


async def test_the_service_role_can_run_and_rebuild_but_not_rewrite(roles, cli, settings, provider):
    owner_url, service_url = roles
    too_early = Database(service_url)
    with pytest.raises(UnusableDatabase, match="Run `onceledger migrate` as the tables' owner"):
        await migrate(too_early)
    await too_early.close()

    migrated = await cli("migrate", "--service-role", urlsplit(service_url).username, database_url=owner_url)
    assert migrated.code == 0, migrated.err
    async with running_ledger(settings | {"database_url": service_url}) as ledger:
        shop = Shop(provider, ledger)
        await shop.buy_all(range(10))
        await shop.check()
        await rebuild(ledger.services.store)
        await shop.refund_all(range(10))
        await shop.check()

    # As for a release whose projections are not built yet.
    sql(service_url, f"DROP SCHEMA {SCHEMA} CASCADE")
    async with running_ledger(settings | {"database_url": service_url}) as ledger:
        shop.doors = [ledger]
        await shop.check()
        # The owner's own rebuild takes the tables back, and must leave them usable.
        assert (await cli("rebuild", database_url=owner_url)).code == 0
        await shop.buy(10)
        await shop.check()
        await ledger.services.keys.create("tests", "shop", "app")
        await ledger.charge("with-address", email="thandi@example.com")
        await ledger.take_webhooks(provider)

    sql(owner_url, "CREATE TABLE from_a_later_migration ()")
    assert sql(service_url, CLOSED_TABLES) == [("alembic_version",)]
    assert sql(service_url, "SELECT has_table_privilege('events', 'UPDATE, DELETE, TRUNCATE')") == [(False,)]
    for statement in BEYOND_THE_SERVICE:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(service_url, statement)


async def test_the_service_role_of_an_earlier_release_keeps_its_rights_and_no_more(roles, cli, settings, provider):
    owner_url, service_url = roles
    released.load_dump(owner_url)
    released.load_provider(provider)
    database = Database(owner_url)
    await grant_service(database, urlsplit(service_url).username, "projections_v")
    await database.close()

    too_early = await cli("serve", "--port", 0, database_url=service_url)
    assert "Run `onceledger migrate` as the tables' owner" in too_early.err
    for url in roles:
        migrated = await cli("migrate", database_url=url)
        assert migrated.code == 0, migrated.err

    async with running_ledger(settings | {"database_url": service_url}) as ledger:
        assert (await ledger.settled(released.IDS["requested"]))["status"] == "succeeded"
        await rebuild(ledger.services.store)
    assert sql(service_url, CLOSED_TABLES) == [("alembic_version",)]
    for statement in (*BEYOND_THE_SERVICE, "DROP FUNCTION ledger_format"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(service_url, statement)


async def test_a_role_that_cannot_serve_is_refused_with_the_reason(roles, postgres):
    owner, service = (urlsplit(url).username for url in roles)
    postgres.execute(f"""REVOKE "{service}" FROM "{owner}" """)
    database = Database(roles[0])

    for role, reason in (("nobody", "no role named"), (owner, "can do all that"), (service, "must be a member")):
        with pytest.raises(UnusableDatabase, match=reason):
            await grant_service(database, role, SCHEMA)
