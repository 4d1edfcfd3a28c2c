"""At one call in 1,000 seconds, so that no result depends on how fast the machine is."""

import asyncio
from types import SimpleNamespace

import pytest

from ledger.providers import throttle
from ledger.providers.throttle import Throttle
from ledger.store.database import Database
from tests.support.client import order
from tests.support.postgres import sql
from tests.support.waiting import eventually

LIMIT = 0.001


@pytest.fixture
def sleeps(monkeypatch):
    """The throttle's long sleeps, in thousands of seconds. They last until `end` is set."""
    long = SimpleNamespace(asked=[], end=asyncio.Event())

    async def sleep(seconds):
        if seconds > 1:
            long.asked.append(round(seconds * LIMIT))
            await long.end.wait()

    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(sleep=sleep))
    return long


@pytest.mark.settings(stripe_rate_limit=LIMIT)
async def test_a_call_does_not_leave_before_its_endpoints_turn(sleeps, ledger, provider):
    try:
        await ledger.charge("first")
        second = await ledger.do("/v1/charges", order("second"))
        await eventually(lambda: sleeps.asked or len(provider.all("payment_intent")) > 1)

        assert (sleeps.asked, len(provider.all("payment_intent"))) == ([1], 1)
    finally:
        sleeps.end.set()
    assert (await ledger.settled(second["id"]))["status"] == "succeeded"


@pytest.mark.parametrize(("clock_moved", "waits"), [(0, [1, 2, 3]), (-86400, [1, 2, 3]), (1000, [1, 1, 2])])
async def test_processes_share_a_queue_that_time_shortens_and_no_clock_lengthens(
    sleeps, database_url, clock_moved, waits
):
    database = Database(database_url)
    processes = [Throttle(database, LIMIT), Throttle(database, LIMIT)]
    sleeps.end.set()
    for process in processes:
        await process.wait_turn("POST /v1/refunds")
    moved = f"interval '{clock_moved} s'"
    sql(database_url, f"UPDATE rate_limits SET booked_at = booked_at - {moved}, free_at = free_at - {moved}")
    for process in processes:
        await process.wait_turn("POST /v1/refunds")
    await database.close()

    assert sleeps.asked == waits
