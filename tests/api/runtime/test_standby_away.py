"""A primary that must wait for a synchronous standby, and has none."""

import asyncio

from sqlalchemy import text

from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.refused import refused
from tests.support.waiting import eventually

WAITING = """
    SELECT wait_event FROM pg_stat_activity
    WHERE datname = current_database() AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep')"""


async def require_standby(url, name):
    sql(url, f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
    sql(url, "SELECT pg_reload_conf()")
    await eventually(lambda: sql(url, "SHOW synchronous_standby_names") == [(name,)])


async def test_the_service_says_that_it_cannot_store_and_piles_nothing_on_the_server(embedded, settings, provider):
    with embedded:
        async with running_ledger(settings | {"database_url": embedded.url}) as ledger:
            await ledger.charge("before")
            await require_standby(embedded.url, "absent")
            try:
                # With no trade at all.
                async def is_unready():
                    return (await ledger.get("/readyz")).status_code == 503

                await eventually(is_unready, seconds=20)
                await ledger.until("/v1/status", lambda status: "standby" in (status["cannot_store"] or ""))
                assert "onceledger_cannot_store 1.0" in (await ledger.get("/metrics")).text
                await eventually(lambda: set(sql(embedded.url, WAITING)) == {("SyncRep",)}, seconds=30)
                left_waiting = sql(embedded.url, WAITING)
                for number in range(15):
                    answer = await ledger.command("/v1/charges", order(f"o-{number}", email=f"{number}@example.com"))
                    assert refused(answer) == (503, "database_unavailable")
                    assert "standby" in answer.json()["detail"]
                assert sql(embedded.url, WAITING) == left_waiting
                assert {role["state"] for role in (await ledger.read("/v1/status"))["roles"]} == {"running"}
            finally:
                await require_standby(embedded.url, "")

            await ledger.until("/v1/status", lambda status: not status["cannot_store"])
            assert (await ledger.charge("after"))["status"] == "succeeded"
            assert provider.times_charged() == {"before": 1, "after": 1}


async def test_a_statement_that_was_given_up_leaves_the_server(ledger, database_url):
    await ledger.charge()  # the first look at a new database takes the lock too, and would keep asking for it
    database = ledger.services.database
    async with database.transaction(timeout_seconds=None) as holder:
        await holder.execute(text("SELECT lock_log()"))

        answers = await asyncio.gather(*(ledger.get("/readyz") for _ in range(3)))

        assert {refused(answer) for answer in answers} == {(503, "database_unavailable")}
        await eventually(lambda: not sql(database_url, WAITING))
