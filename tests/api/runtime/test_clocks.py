import pytest

from api.runtime.clocks import ClockWatch
from ledger.reconciling import requests
from ledger.reconciling.schedule import take_turn
from ledger.service.runner import utc_now
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql

NOON = 1_800_000_000


def watched(*readings):
    """Each is the monotonic time before and after, and the database's and the machine's since noon."""
    watch = ClockWatch()
    for began, ended, database, machine in readings:
        watch.note(began, ended, NOON + database, NOON + machine)
    return watch


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ((2, 2.1, 12, 2), "The database's clock jumped forward by about 10 seconds."),
        ((2, 2.1, 2, -18), "The machine's clock jumped back by about 20 seconds."),
        ((2, 2.1, -3598, -3598), "The database's clock jumped back by about 60 minutes."),
    ],
)
def test_a_jump_is_told_of_for_fifteen_minutes(second, said):
    watch = watched((0, 0.1, 0, 0), second)

    assert (watch.trouble(900), watch.trouble(903)) == (said, None)


@pytest.mark.parametrize("read_at", [2, 300, 600])
def test_a_slow_answer_or_a_frozen_process_is_no_jump(read_at):
    assert watched((0, 0.1, 0, 0), (2, 600, read_at, 600)).trouble(600) is None
    assert watched((2, 600, read_at, 600), (602, 602.1, 602, 602)).trouble(603) is None


def test_clocks_that_disagree_are_told_of_without_a_jump():
    assert "about 10 minutes apart" in watched((0, 0.1, -600, 0), (2, 2.1, -598, 2)).trouble(3)


async def test_what_a_clock_left_in_the_future_between_two_readings_waits_no_longer_than_usual(settings, database_url):
    async with running_ledger(settings, roles=()) as ledger:
        database = ledger.services.database
        for reference in ("new", "leased", "polled"):
            await ledger.do("/v1/charges", order(reference))
        await take_turn(database, 600)
        await requests.ask(database, request := requests.ReconcileRequest(utc_now(), "bookkeeper", False))
        for change in (
            "work SET due_at = now() + '1 day' WHERE subject = 'payment:new'",
            "work SET leased_until = now() + '1 day' WHERE subject = 'payment:leased'",
            "work SET due_at = now() + '5 hours', tries = 15 WHERE subject = 'payment:polled'",
            "reconciliation_turn SET taken_at = now() + '1 day'",
            "reconciliation_requests SET touched_at = now() + '1 day'",
        ):
            sql(database_url, f"UPDATE {change}")

        assert await ledger.services.store.shorten_waits(60) is None

        still_far = "SELECT subject FROM work WHERE greatest(due_at, leased_until) > now() + '1 minute'"
        assert sql(database_url, still_far) == [("payment:polled",)]
        assert (await take_turn(database, 600), await requests.take(database)) == (0, request)
