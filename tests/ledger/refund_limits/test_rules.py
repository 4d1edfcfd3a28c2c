from datetime import UTC, datetime, timedelta

import pytest

from ledger.controls.rules import Controls
from ledger.domain.events.operations import RestoreDetected
from ledger.domain.events.refunds import RefundRequested
from ledger.domain.hold import Hold
from ledger.refund_limits.rules import Allowance, is_count_lost

LATE = datetime(2026, 12, 18, 23, 59, tzinfo=UTC)


def allowance(**more):
    return Allowance("agent-1", {"ZAR": 5000, "JPY": 300}, LATE, **more)


def fits(allowance, amount, currency="ZAR", **later):
    allowance.now = LATE + timedelta(**later)
    return not allowance.take(RefundRequested(charge_id="chg", refund_id="rfd", amount=amount, currency=currency))


def test_refunds_fit_up_to_the_limit_exactly_and_one_that_does_not_uses_none_of_it():
    own = allowance()

    assert [fits(own, amount) for amount in (3000, 2001, 2000, 1)] == [True, False, True, False]


def test_each_currency_has_its_own_total_and_one_that_is_not_named_has_none():
    own = allowance()

    assert [fits(own, 5000), fits(own, 300, "JPY"), fits(own, 1, "USD")] == [True, True, False]


def test_a_refund_counts_for_24_hours_whatever_the_date():
    own = allowance()

    assert fits(own, 5000)
    assert not fits(own, 1, minutes=2)
    assert not fits(own, 1, hours=24, microseconds=-1)
    assert fits(own, 5000, hours=24)


def test_a_clock_that_is_behind_frees_nothing():
    own = allowance()

    assert fits(own, 4000)
    assert fits(own, 1000, minutes=-30)
    assert not fits(own, 1, hours=-30)
    assert not fits(own, 1001, hours=23, minutes=45)


def test_what_is_stored_stays_short_however_many_refunds_there_are():
    own = allowance()

    assert all(fits(own, 1, minutes=minute) for minute in range(0, 4000, 2))
    assert len(own.counted) <= 25


def test_nothing_fits_while_the_count_is_lost():
    assert not fits(allowance(is_count_lost=True), 1)


@pytest.mark.parametrize(("cause", "is_lost"), [("restart", False), ("copy", True), ("forgotten_work", True)])
def test_the_count_is_lost_while_a_restored_database_catches_up(cause, is_lost):
    assert is_count_lost(Controls(hold=Hold("hold", cause, LATE, 7)), LATE) is is_lost


@pytest.mark.parametrize(("hours", "is_lost"), [(23, True), (24, False)])
def test_the_count_is_lost_for_a_day_after_the_last_forgotten_work(hours, is_lost):
    restore = RestoreDetected(is_copy=True, log_end=7, log_ended_at=LATE, forgotten=1, forgotten_until=LATE)

    assert is_count_lost(Controls(restore=restore), LATE + timedelta(hours=hours)) is is_lost
