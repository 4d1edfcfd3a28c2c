"""The books fill themselves, whatever the service missed."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from api.workflows.reconcile import reconcile_on_schedule
from ledger.reconciling.schedule import parts_of_a_turn
from ledger.service.runner import utc_now
from tests.support.client import order
from tests.support.refused import refused
from tests.support.running import held, reconciled


async def take_a_turn(ledger):
    return [result async for result in reconcile_on_schedule(ledger.services)]


def go_to_day(day, ledger, provider):
    ledger.services.log.now = lambda: utc_now() + timedelta(days=day, seconds=2)
    provider.books.clock = lambda: (utc_now() + timedelta(days=day)).timestamp()


async def books_equal(ledger, dashboard):
    await ledger.until("/v1/balances", lambda page: not page["stale"])
    return await held(ledger) == dashboard.balance()


async def test_nine_days_down_leave_no_hole_and_a_lost_dispute_is_read_again(ledger, provider, dashboard):
    refunded, disputed = [await ledger.charge(name) for name in ("refunded", "disputed")]
    go_to_day(0, ledger, provider)
    await take_a_turn(ledger)
    go_to_day(3, ledger, provider)
    provider.play("refund_in_dashboard", refunded["provider_payment_id"], 1000)
    provider.play("open_chargeback", disputed["provider_payment_id"])

    go_to_day(9, ledger, provider)
    assert [result.status for result in await take_a_turn(ledger)] == ["agrees"]
    assert await books_equal(ledger, dashboard)

    go_to_day(11, ledger, provider)
    await take_a_turn(ledger)
    provider.play("lose_dispute", disputed["provider_payment_id"])
    (result,) = await take_a_turn(ledger)
    assert result.end - result.start == timedelta(days=3)
    assert [d["status"] for d in (await ledger.read(f"/v1/charges/{disputed['id']}"))["disputes"]] == ["lost"]


async def test_other_codes_payments_are_booked_and_hold_their_orders_with_no_setting(ledger, provider, dashboard):
    await ledger.charge("ours")
    dashboard.charge(50_000, metadata={"order_id": "theirs"})
    dashboard.post("payouts", amount=52_000, currency="zar")
    go_to_day(0, ledger, provider)

    assert [result.status for result in await take_a_turn(ledger)] == ["agrees"]
    assert await books_equal(ledger, dashboard)
    again = await ledger.command("/v1/charges", order("theirs", amount=50_000))
    assert again.status_code == 200 or refused(again) == (409, "reference_in_use")


async def test_a_run_that_only_compared_or_looked_ahead_has_covered_nothing(ledger, provider, dashboard):
    await ledger.charge()
    await reconciled(ledger, start=utc_now() - timedelta(days=1), end=utc_now() + timedelta(days=60), adopt=True)
    go_to_day(5, ledger, provider)
    dashboard.charge(700)
    go_to_day(40, ledger, provider)
    await reconciled(ledger, start=utc_now())

    assert len(await take_a_turn(ledger)) == 3
    assert await books_equal(ledger, dashboard)


def test_a_long_hole_is_covered_a_few_parts_at_a_time_and_recent_days_come_last():
    now = datetime(2027, 1, 1, tzinfo=UTC)
    recent, old = (now - timedelta(days=3), now), (now - timedelta(days=900), now - timedelta(days=899))
    parts = parts_of_a_turn([old, (now - timedelta(days=700), recent[0])], recent)

    assert (len(parts), parts[-1][1]) == (6, now)
    assert all(earlier[1] == later[0] for earlier, later in pairwise(parts))
    assert parts_of_a_turn([old], recent) == [old, recent]
