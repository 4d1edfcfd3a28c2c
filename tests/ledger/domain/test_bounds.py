"""No retry, and no provider that keeps changing its word, appends for ever."""

from datetime import timedelta

import pytest

from ledger.domain.calls import renew_key
from ledger.domain.events import charges
from ledger.domain.evolve import evolve_all
from ledger.domain.observe.charges import observe_payment
from ledger.domain.refusals import Refusal
from ledger.service.runner import MAX_RACES, until_won
from tests.ledger.domain.given import CHARGE, NOW, given, payment_report, requested, started, then


def after_errors_for(minutes):
    payment = given(requested(), started())
    for now in (NOW + timedelta(minutes=minute) for minute in range(minutes)):
        charge = payment.charge(CHARGE)
        payment = evolve_all(payment, renew_key(charge, "confirm", charge.provider_key("confirm"), now), now)
    return payment


def renews(payment, after):
    charge = payment.charge(CHARGE)
    return bool(renew_key(charge, "confirm", charge.provider_key("confirm"), NOW + after))


def test_a_day_of_errors_takes_a_few_dozen_keys_and_a_new_one_comes_within_two_hours():
    payment = after_errors_for(24 * 60)

    assert payment.version < 36
    assert renews(payment, timedelta(hours=26))


def test_a_week_of_errors_takes_no_more_until_someone_refreshes():
    payment = after_errors_for(7 * 24 * 60)

    assert payment.version == 38
    assert not renews(payment, timedelta(days=8))
    assert renews(then(payment, [charges.RefreshRequested(charge_id=CHARGE)]), timedelta(days=8))


def test_an_unknown_status_is_asked_about_again_until_the_question_stays_open():
    payment, statuses = given(requested(), started()), []
    for _ in range(50):
        for report in (payment_report("unrecognised", provider_status="novel"), payment_report("processing")):
            payment = then(payment, observe_payment(payment, CHARGE, report))
            statuses.append(payment.charge(CHARGE).status)

    assert statuses[:4] == ["needs_review", "pending"] * 2
    assert set(statuses[4:]) == {"needs_review"}
    assert payment.version < 10
    paid = then(payment, observe_payment(payment, CHARGE, payment_report("succeeded", amount_captured=10_000)))
    assert paid.charge(CHARGE).status == "succeeded"


async def test_a_writer_that_always_loses_the_race_is_refused():
    tries = []

    async def lose():
        tries.append(None)

    with pytest.raises(Refusal, match="Too many requests"):
        await until_won(lose)
    assert len(tries) == MAX_RACES
