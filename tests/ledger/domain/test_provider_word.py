"""Given these events, when the provider says this, then the payment learns only what is new."""

from datetime import timedelta

import pytest

from ledger.domain.calls import MAX_UNANSWERED_RECORDED, give_up, unanswered
from ledger.domain.events import charges, refunds
from ledger.domain.observe.charges import observe_payment
from ledger.domain.observe.refunds import observe_refunded_total, observe_refunds
from ledger.domain.sending import start_refund
from ledger.domain.steps import Cancel, Confirm, Poll, next_step
from tests.ledger.domain.given import (
    CHARGE,
    DECLINE,
    LEDGER,
    NOW,
    failed,
    given,
    held,
    imported,
    names,
    paid,
    payment_report,
    refund_report,
    refund_requested,
    refund_sent,
    requested,
    started,
    then,
)

SUCCEEDED = payment_report("succeeded", amount_captured=10_000, charge_id="ch_1")


def told(payment, *reports):
    for report in reports:
        payment = then(payment, observe_payment(payment, CHARGE, report))
    return payment


def listed(payment, *reports):
    return then(payment, observe_refunds(payment, CHARGE, reports, LEDGER, NOW))


def exported(payment, total):
    return then(payment, observe_refunded_total(payment.charge(CHARGE), total, NOW))


def step(payment):
    return next_step(payment.charge(CHARGE))


def test_a_declined_charge_is_cancelled_at_the_provider_before_it_fails():
    declined = told(given(requested(), started()), payment_report("declined", failure=DECLINE))
    assert (declined.charge(CHARGE).status, step(declined)) == ("pending", Cancel(CHARGE))

    events = observe_payment(declined, CHARGE, payment_report("canceled"))

    assert events == [charges.ChargeFailed(charge_id=CHARGE, failure=DECLINE)]


@pytest.mark.parametrize("state", ["unconfirmed", "requires_action", "processing", "declined", "authorized"])
def test_old_news_changes_nothing(state):
    assert observe_payment(given(*paid()), CHARGE, payment_report(state)) == []
    assert observe_payment(given(*held()), CHARGE, payment_report(state)) == []


def test_unanswered_calls_never_fail_a_charge_nor_fill_the_log():
    payment = before = given(requested(), started())
    for _ in range(50):
        payment = then(payment, unanswered(payment.charge(CHARGE), "confirm", "timeout"))

    assert (payment.version - before.version, step(payment)) == (MAX_UNANSWERED_RECORDED, Confirm(CHARGE))


def test_a_success_after_a_failure_is_booked_and_shown_to_a_person():
    charge = told(given(*failed()), SUCCEEDED).charge(CHARGE)

    assert (charge.status, charge.amount_captured) == ("succeeded", 10_000)
    assert [review.kind for review in charge.open_reviews(None)] == ["late_success"]


def test_the_providers_amount_is_booked_when_it_is_not_ours():
    charge = told(given(*held()), payment_report("succeeded", amount_captured=4000)).charge(CHARGE)

    assert (charge.status, charge.amount_captured) == ("needs_review", 4000)


def test_a_waiting_charge_is_called_off_when_it_expires():
    expiring = given(requested(expires_at=NOW + timedelta(hours=1)), started())

    assert give_up(expiring, CHARGE, NOW + timedelta(minutes=59)) == []
    assert give_up(expiring, CHARGE, NOW + timedelta(hours=1)) == [
        charges.CancelRequested(charge_id=CHARGE, reason="expired")
    ]


def test_a_waiting_charge_is_called_off_when_its_order_turns_up_paid():
    assert give_up(given(requested(), imported()), CHARGE, NOW) == [
        charges.ChargeCanceled(charge_id=CHARGE, reason="already_paid")
    ]


def test_a_payment_that_goes_from_processing_back_to_a_challenge_can_still_be_cancelled():
    processing = told(given(requested(), started()), payment_report("processing"))
    processing = then(processing, [charges.CancelRequested(charge_id=CHARGE, reason="why")])

    assert step(processing) == Poll(CHARGE)
    assert step(told(processing, payment_report("requires_action"))) == Cancel(CHARGE)


def test_a_challenge_with_no_expiry_of_its_own_is_given_an_hour():
    challenged = told(given(requested(), started()), payment_report("requires_action"))

    assert give_up(challenged, CHARGE, NOW + timedelta(minutes=59)) == []
    assert names(give_up(challenged, CHARGE, NOW + timedelta(hours=1))) == ["CancelRequested"]


def test_an_import_of_our_own_charge_is_merged_and_counted_once():
    payment = told(given(requested(), started(), imported("ch_1")), SUCCEEDED)

    assert [(charge.amount_captured, charge.merged_into) for charge in payment.charges] == [(10_000, None), (0, CHARGE)]


def test_a_dashboard_refund_is_booked_once_and_never_taken_for_ours():
    theirs = refund_report("succeeded", 2500)

    payment = listed(listed(given(*paid(), *refund_sent(2500)), theirs), theirs)

    charge = payment.charge(CHARGE)
    assert [refund.phase for refund in charge.refunds] == ["started", "succeeded"]
    assert (charge.amount_refunded, charge.amount_left) == (2500, 5000)


def test_a_refund_can_fail_after_it_succeeded_but_not_succeed_after_it_failed():
    succeeded, returned = (refund_report(state, 2500, ours="rfd_1") for state in ("succeeded", "failed"))
    payment = listed(given(*paid(), *refund_sent(2500)), succeeded)
    assert payment.charge(CHARGE).amount_refunded == 2500

    charge = listed(listed(payment, returned), succeeded).charge(CHARGE)

    assert (charge.amount_refunded, charge.amount_left) == (0, 10_000)


def test_a_refund_is_not_sent_if_one_made_elsewhere_left_too_little():
    payment = listed(given(*paid(), refund_requested(6000)), refund_report("succeeded", 5000))

    (event,) = start_refund(payment.charge(CHARGE), "rfd_1", None)

    assert (type(event), event.failure.code) == (refunds.RefundFailed, "refund_exceeds_charge")


def test_a_new_refund_waits_for_a_person_once_a_forgotten_one_has_turned_up():
    payment = listed(given(*paid(), refund_requested(2500)), refund_report("succeeded", 2500, ours="rfd_forgotten"))

    (event,) = start_refund(payment.charge(CHARGE), "rfd_1", None)

    assert event.kind == "refund_after_restore"


@pytest.mark.parametrize(
    ("total", "states", "refunded"),
    [
        (3000, ["succeeded"], 3000),
        (3000, ["failed"], 0),
        (3000, ["failed", "succeeded"], 3000),
        (3000, ["failed", "pending"], 3000),
        (6000, ["failed", "succeeded"], 3000),
        (6000, ["succeeded", "failed", "failed"], 3000),
    ],
)
def test_an_imported_total_gives_way_to_the_refunds_that_it_was_made_of(total, states, refunded):
    reports = [refund_report(state, 3000, f"re_{number}") for number, state in enumerate(states)]

    payment = listed(exported(given(*paid()), total), *reports)

    assert payment.charge(CHARGE).amount_refunded == refunded
    assert exported(listed(payment, *reports), total) == payment


def test_an_imported_total_does_not_count_a_refund_of_ours_that_a_person_gave_up():
    given_up = refunds.RefundFailed(charge_id=CHARGE, refund_id="rfd_1", failure=DECLINE)
    payment = exported(given(*paid(), *refund_sent(3000), given_up), 3000)

    payment = listed(payment, refund_report("succeeded", 3000, ours="rfd_1"))

    assert payment.charge(CHARGE).amount_refunded == 3000


def test_a_refund_that_the_provider_made_twice_is_booked_twice_and_shown_to_a_person():
    twice = [refund_report("succeeded", 2500, provider_id, ours="rfd_1") for provider_id in ("re_1", "re_2")]

    charge = listed(given(*paid(), *refund_sent(2500)), *twice).charge(CHARGE)

    assert (charge.amount_refunded, [review.kind for review in charge.reviews]) == (5000, ["refund_repeated"])
