"""Given these events, when this command, then exactly these events or this refusal."""

from datetime import timedelta

import pytest

from ledger.domain import ids
from ledger.domain.commands import CancelCharge, CaptureCharge, RequestCharge, RequestRefund, ResolveReview
from ledger.domain.decide import decide
from ledger.domain.events import charges, refunds
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.refusals import Refusal
from ledger.domain.sending import refund_unanswered, start_refund
from tests.ledger.domain.given import (
    CHARGE,
    DECLINE,
    LEDGER,
    NOW,
    REFERENCE,
    failed,
    given,
    held,
    imported,
    names,
    paid,
    refund_requested,
    refund_sent,
    requested,
    started,
    terms,
    then,
)

DECLINED = charges.ChargeDeclined(charge_id=CHARGE, failure=DECLINE)
CAPTURING = charges.CaptureRequested(charge_id=CHARGE, amount=6000, provider_key=f"{CHARGE}:capture:1")
REFUND_FAILED = refunds.RefundFailed(charge_id=CHARGE, refund_id="rfd_1", failure=DECLINE)
TEN_DECLINES = [event for attempt in range(1, 11) for event in failed(attempt)]
STOLEN = failed(failure=DECLINE.model_copy(update={"advice_code": "do_not_try_again"}))


def charge(now=NOW, **changes):
    return RequestCharge(LEDGER, REFERENCE, terms(**changes), now)


def refund(amount=None, **more):
    return RequestRefund(CHARGE, "press-1", amount, **more)


def disputed(chargeback):
    return DisputeRecorded(
        charge_id=CHARGE,
        dispute_id="du_1",
        amount=10_000,
        currency="USD",
        status="needs_response" if chargeback else "warning_needs_response",
        funds_withdrawn=chargeback,
        charge_refundable=not chargeback,
    )


def pressed(amount):
    return refund_requested(amount, ids.keyed_refund_id(CHARGE, "press-1"))


ACCEPTED = {
    "a new reference is charged": ([], charge(), [requested()]),
    "a waiting charge answers for its reference": ([requested()], charge(description="Again"), []),
    "a paid charge answers for its reference": (paid(), charge(), []),
    "a partly refunded charge still answers": ([*paid(), refund_requested(9999)], charge(), []),
    "a failed charge frees its reference": (failed(), charge(), [requested(2)]),
    "another card may follow a hopeless one": (
        STOLEN,
        charge(payment_method="pm_2"),
        [requested(2, payment_method="pm_2")],
    ),
    "ten declines are forgiven after a day": (TEN_DECLINES, charge(NOW + timedelta(days=1)), [requested(11)]),
    "a refund with no amount takes what is left": ([*paid(), refund_requested(2500)], refund(), [pressed(7500)]),
    "a failed refund is refundable again": (
        [*paid(), refund_requested(2500), REFUND_FAILED],
        refund(),
        [pressed(10_000)],
    ),
    "an inquiry does not stop a refund": ([*paid(), disputed(chargeback=False)], refund(100), [pressed(100)]),
    "a refund's reference answers for it": (
        [*paid(), refund_requested(10_000, reference="return-1")],
        refund(10_000, reference="return-1"),
        [],
    ),
    "part of a hold is captured": (held(), CaptureCharge(CHARGE, 6000), [CAPTURING]),
    "the same capture again changes nothing": ([*held(), CAPTURING], CaptureCharge(CHARGE, 6000), []),
    "a charge that was never sent is cancelled at once": (
        [requested()],
        CancelCharge(CHARGE, "why"),
        [charges.ChargeCanceled(charge_id=CHARGE, reason="why")],
    ),
    "only the provider can end a charge that it has": (
        [requested(), started()],
        CancelCharge(CHARGE, "why"),
        [charges.CancelRequested(charge_id=CHARGE, reason="why")],
    ),
}

REFUSED = {
    "other terms for a live charge": ([requested()], charge(amount=1), "reference_in_use"),
    "a decline alone frees nothing": (
        [requested(), started(), DECLINED],
        charge(payment_method="pm_2"),
        "reference_in_use",
    ),
    "an import protects its reference": ([imported()], charge(payment_method="pm_2"), "reference_in_use"),
    "a reference refunded in full": ([*paid(), refund_requested(10_000)], charge(), "reference_refunded"),
    "a reference charged back": ([*paid(), disputed(chargeback=True)], charge(), "reference_refunded"),
    "a card that the bank advised against": (STOLEN, charge(), "do_not_retry"),
    "an eleventh try in a day": (TEN_DECLINES, charge(), "do_not_retry"),
    "one more than is left, counting pending": (
        [*paid(), refund_requested(6000)],
        refund(4001),
        "refund_exceeds_charge",
    ),
    "the rest when nothing is left": ([*paid(), refund_requested(10_000)], refund(), "refund_exceeds_charge"),
    "a refund of a hold": (held(), refund(), "charge_not_refundable"),
    "a refund during a chargeback": ([*paid(), disputed(chargeback=True)], refund(1), "charge_disputed"),
    "a refund of a charge that has changed": (paid(), refund(if_version=2), "charge_changed"),
    "other terms for a live refund": (
        [*paid(), refund_requested(100, reference="return-1")],
        refund(200, reference="return-1"),
        "refund_reference_in_use",
    ),
    "more than the hold": (held(), CaptureCharge(CHARGE, 10_001), "charge_not_capturable"),
    "a second capture": ([*held(), CAPTURING], CaptureCharge(CHARGE, 4000), "charge_not_capturable"),
    "a capture for an order since paid": ([*held(), imported()], CaptureCharge(CHARGE), "charge_not_capturable"),
    "cancelling a capture": ([*held(), CAPTURING], CancelCharge(CHARGE, "why"), "charge_not_cancelable"),
    "cancelling a paid charge": (paid(), CancelCharge(CHARGE, "why"), "charge_not_cancelable"),
}


@pytest.mark.parametrize(("history", "command", "events"), ACCEPTED.values(), ids=ACCEPTED)
def test_a_command_leads_to_exactly_its_events(history, command, events):
    assert decide(given(*history), command).events == events


@pytest.mark.parametrize(("history", "command", "code"), REFUSED.values(), ids=REFUSED)
def test_a_command_that_would_break_a_rule_is_refused(history, command, code):
    with pytest.raises(Refusal) as refused:
        decide(given(*history), command)

    assert refused.value.code.slug == code


def test_a_refund_in_review_stays_reserved_until_a_person_fails_it():
    payment = given(*paid(), *refund_sent(6000))
    payment = then(payment, refund_unanswered(payment.charge(CHARGE), "rfd_1", "refund", "http_500", key_spent=True))
    (opened,) = start_refund(payment.charge(CHARGE), "rfd_1", None)
    payment = then(payment, [opened])
    assert (opened.kind, opened.choices, payment.charge(CHARGE).amount_left) == (
        "refund_untraced",
        ("mark_failed",),
        4000,
    )

    with pytest.raises(Refusal, match="must be one of: mark_failed"):
        decide(payment, ResolveReview(CHARGE, opened.review_id, "send", "why"))
    events = decide(payment, ResolveReview(CHARGE, opened.review_id, "mark_failed", "why")).events

    assert names(events) == ["ReviewResolved", "RefundFailed"]
    assert then(payment, events).charge(CHARGE).amount_left == 10_000
