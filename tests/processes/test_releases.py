"""This release beside a later one, as in a rolling deploy or after a rollback."""

from types import SimpleNamespace

from structlog.testing import capture_logs

from ledger.domain import ids
from ledger.service.log import utc_now
from ledger.store.records import Append, Write
from tests.http.refused import refused
from tests.processes.shop import Shop
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.waiting import eventually

# Every kind of change that the rule for migrations allows.
LATER_MIGRATION = """
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
            EXECUTE format('ALTER TABLE %I ADD later_note text, ADD later_count integer NOT NULL DEFAULT 0', name);
        END LOOP;
    END $$;
    CREATE TABLE later_things (id text PRIMARY KEY);
    CREATE INDEX ON work (later_count);
    CREATE SCHEMA projections_v999;
    UPDATE alembic_version SET version_num = '0999'
"""
LATER_EVENT = SimpleNamespace(stored_as=("ChargeTeleported", 1), encode=lambda: "{}", occurred_at=lambda now: now)


async def test_a_later_schema_stops_neither_a_running_instance_nor_a_starting_one(settings, provider, database_url):
    shop = Shop(provider, None)
    async with running_ledger(settings) as shop.doors[0]:
        await shop.buy_all(range(3))
        await shop.check()
        sql(database_url, LATER_MIGRATION)
        await shop.refund_all(range(3))
        await shop.check()

    async with running_ledger(settings) as shop.doors[0]:
        await shop.buy_all(range(10))
        await shop.check()
        await shop.doors[0].charge("with-address", email="thandi@example.com")

    assert sql(database_url, "SELECT version_num FROM alembic_version") == [("0999",)]


async def test_an_unknown_event_stops_its_payment_and_the_reports_loudly_and_nothing_else(settings, provider):
    async with running_ledger(settings, roles=()) as ledger:
        stopped = await ledger.do("/v1/charges", order("stopped"))
        write = Write(ids.payment_stream("stopped"), 1, [LATER_EVENT], "charges")
        assert await ledger.services.store.append(Append([write], "later-release", utc_now())) == "appended"

    with capture_logs() as logs:
        async with running_ledger(settings) as ledger:
            assert (await ledger.charge("other"))["status"] == "succeeded"
            for response in (
                await ledger.get(f"/v1/charges/{stopped['id']}"),
                await ledger.command("/v1/charges", order("stopped")),
            ):
                assert refused(response) == (503, "unknown_event")
                assert "ChargeTeleported" in response.json()["detail"]
            assert (await ledger.read("/v1/balances"))["stale"]

            def errors():
                return {
                    line["event"]
                    for line in logs
                    if (line["log_level"], line.get("code")) == ("error", "unknown_event")
                }

            await eventually(lambda: errors() >= {"work_stopped", "chore_stopped"})

    assert [intent["metadata"]["onceledger_reference"] for intent in provider.all("payment_intent")] == ["other"]
