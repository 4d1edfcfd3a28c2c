"""The set-up in docs/operating/deploying.md: one role migrates, and another runs."""

import secrets
from urllib.parse import urlsplit

import psycopg
import pytest

from ledger.store.database import Database
from ledger.store.grants import grant_auditor, grant_service
from ledger.store.schema import UnusableDatabase, migrate
from projections.engine.definition import SCHEMA
from projections.engine.rebuild import rebuild
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.shop import Shop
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
    await grant_service(database, urlsplit(service_url).username, "onceledger_projections")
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


@pytest.fixture
def auditor(postgres):
    """Ask for it before `roles`, so that it outlives their database."""
    name = f"Auditor-{secrets.token_hex(4)}"
    postgres.execute(f"""CREATE ROLE "{name}" LOGIN PASSWORD 'test'""")
    yield name
    postgres.execute(f"""DROP ROLE "{name}" """)


async def test_the_auditors_role_verifies_and_reads_no_address_or_secret(auditor, roles, cli, settings, postgres):
    owner_url, service_url = roles
    service, auditor_url = urlsplit(service_url).username, f"postgresql://{auditor}:test@{owner_url.partition('@')[2]}"
    migrated = await cli("migrate", "--service-role", service, "--auditor-role", auditor, database_url=owner_url)
    assert migrated.code == 0, migrated.err
    sql(service_url, f"DROP SCHEMA {SCHEMA} CASCADE")
    async with running_ledger(settings | {"database_url": service_url}) as ledger:
        await ledger.charge(email="thandi@example.com")
        await rebuild(ledger.services.store)

    for command in ("verify", "export"):
        done = await cli(command, database_url=auditor_url)
        assert done.code == 0, done.err
    private = ("payers", "api_key_secrets", "console_tokens", "webhook_endpoints")
    for statement in (*(f"SELECT FROM {table}" for table in private), "DELETE FROM work", *BEYOND_THE_SERVICE):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(auditor_url, statement)

    postgres.execute(f"""GRANT pg_read_all_data TO "{auditor}" """)
    database = Database(owner_url)
    for role, reason in (("nobody", "no role named"), (service, "can write"), (auditor, "pg_read_all_data")):
        with pytest.raises(UnusableDatabase, match=reason):
            await grant_auditor(database, role, SCHEMA)
    assert sql(service_url, "SELECT email FROM payers") == [("thandi@example.com",)]


async def test_a_role_that_cannot_serve_is_refused_with_the_reason(roles, postgres):
    owner, service = (urlsplit(url).username for url in roles)
    postgres.execute(f"""REVOKE "{service}" FROM "{owner}" """)
    database = Database(roles[0])

    for role, reason in (("nobody", "no role named"), (owner, "can do all that"), (service, "must be a member")):
        with pytest.raises(UnusableDatabase, match=reason):
            await grant_service(database, role, SCHEMA)
