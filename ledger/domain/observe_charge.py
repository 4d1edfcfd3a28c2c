"""Which events a provider's word on a charge leads to.

Reports arrive late, twice and out of order, so each function here only ever moves a charge forward and yields
nothing for news that is old.
"""

from datetime import datetime, timedelta

from ledger.domain import ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges, returns
from ledger.domain.payment import Charge, Payment
from ledger.domain.reports import PaymentReport
from ledger.domain.reviewing import ask_a_person, settle_reviews
from ledger.domain.values import ChargeOperation, Failure, Operation

# Enough to show support what happened, without letting an outage fill the log.
MAX_UNANSWERED_RECORDED = 5

# A declined payment can be confirmed again, so a payment can go round the three middle states unseen. Old news among
# them is corrected by the next look.
_PROGRESS = {"started": 0, "requires_action": 1, "processing": 1, "declined": 1, "authorized": 2}
# For a challenge that no request foresaw, such as one found after a restore.
_LONGEST_CHALLENGE = timedelta(hours=1)
_UNEXPLAINED = Failure(code="declined", message="The provider gave no reason.")


def start(charge: Charge, provider_payment_id: str) -> list[PaymentEvent]:
    """The first provider payment to be recorded wins. Any other is a spare that nothing will confirm."""
    if charge.phase != "requested":
        return []
    key = charge.provider_key("confirm")
    return [charges.ChargeStarted(charge_id=charge.id, provider_payment_id=provider_payment_id, provider_key=key)]


def supersede(charge_id: str) -> list[PaymentEvent]:
    """The provider's payment was made for other terms, before a restore. Confirming it would charge those."""
    message = "An earlier request for this reference, since forgotten, left a payment with other terms. Send again."
    return [charges.ChargeDeclined(charge_id=charge_id, failure=Failure(code="superseded", message=message))]


def observe_payment(payment: Payment, charge_id: str, report: PaymentReport) -> list[PaymentEvent]:
    charge = payment.charge(charge_id)
    if charge.phase == "succeeded" or charge.merged_into:
        return []
    if report.state == "succeeded":
        return _succeeded(payment, charge, report)
    if not charge.is_open:
        return []
    if report.state == "canceled":
        settled = settle_reviews(charge, ("unknown_status", "amount_mismatch"), "The provider cancelled it.")
        return [*settled, _ended(charge, report)]
    if report.state == "unrecognised":
        evidence = f"The provider reports the status {report.provider_status!r}, which we do not know."
        return ask_a_person(charge, "unknown_status", evidence, "cancel")
    events = settle_reviews(charge, ("unknown_status",), f"The provider now reports it {report.state}.")
    if (report.amount, report.currency) != (charge.terms.amount, charge.terms.currency):
        evidence = _mismatch(charge.terms.amount, charge, report.amount, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "cancel")
    return events + _progress(charge, report)


def refused(charge: Charge, operation: ChargeOperation, failure: Failure) -> list[PaymentEvent]:
    """The provider turned a call down, and a look taken afterwards has been recorded."""
    if operation == "create" and charge.phase == "requested":
        return [charges.ChargeFailed(charge_id=charge.id, failure=failure)]
    stuck_in = {"confirm": "started", "capture": "authorized"}.get(operation)
    if charge.phase == stuck_in and not charge.is_closing:
        return [charges.ChargeDeclined(charge_id=charge.id, failure=failure)]
    return []


def unanswered(charge: Charge, operation: Operation, cause: str) -> list[PaymentEvent]:
    if charge.unanswered_calls >= MAX_UNANSWERED_RECORDED:
        return []
    return [charges.ProviderCallUnanswered(charge_id=charge.id, operation=operation, cause=cause)]


def renew_key(charge: Charge, operation: ChargeOperation, spent_key: str) -> list[PaymentEvent]:
    """Safe because the provider's payment succeeds at most once, under whatever keys."""
    if not charge.is_open or charge.provider_key(operation) != spent_key:
        return []
    key = ids.provider_key(charge.id, operation, charge.renewed_keys.count(operation) + 1)
    return [charges.ProviderKeyRenewed(charge_id=charge.id, operation=operation, provider_key=key)]


def give_up(payment: Payment, charge_id: str, now: datetime) -> list[PaymentEvent]:
    """Calls off a charge that should no longer take money."""
    charge = payment.charge(charge_id)
    waiting = charge.phase in ("requested", "started", "requires_action")
    if (waiting or charge.amount_to_capture is not None) and payment.is_paid_by_another(charge):
        return call_off(charge, "already_paid")
    expires_at = charge.terms.expires_at
    if expires_at is None and charge.phase == "requires_action":
        expires_at = charge.created_at + _LONGEST_CHALLENGE
    return call_off(charge, "expired") if waiting and expires_at and now >= expires_at else []


def refreshed(charge: Charge, requests: int) -> list[PaymentEvent]:
    if requests <= charge.refreshes_done or charge.merged_into:
        return []
    return [charges.ChargeRefreshed(charge_id=charge.id, requests=requests)]


def merge(twin: Charge, into_charge_id: str) -> tuple[list[PaymentEvent], list[PaymentEvent]]:
    """Events for an imported charge that proved to be ours, and events for ours."""
    failure = Failure(code="charge_merged", message=f"The charge turned out to be {into_charge_id}. Refund that.")
    for_twin: list[PaymentEvent] = [
        returns.RefundFailed(charge_id=twin.id, refund_id=refund.id, failure=failure)
        for refund in twin.refunds
        if refund.phase == "requested"
    ]
    for_twin.append(charges.ChargeMerged(charge_id=twin.id, into_charge_id=into_charge_id))
    for_ours: list[PaymentEvent] = []
    if twin.amount_left != twin.amount_captured or twin.disputes:
        for_ours.append(charges.RefreshRequested(charge_id=into_charge_id))
    return for_twin, for_ours


def _succeeded(payment: Payment, charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    events = settle_reviews(charge, ("unknown_status", "amount_mismatch"), "The provider took the money.")
    events.append(
        charges.ChargeSucceeded(
            charge_id=charge.id,
            amount=report.amount_captured,
            currency=report.currency,
            provider_charge_id=report.charge_id,
            card=report.card,
            saved_payment_method=_saved(report),
            # The provider counts whole seconds, which could put the success before its request.
            provider_time=report.captured_at and max(report.captured_at, charge.created_at),
        )
    )
    expected = charge.amount_to_capture or charge.terms.amount
    if (report.amount_captured, report.currency) != (expected, charge.terms.currency):
        evidence = _mismatch(expected, charge, report.amount_captured, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "accept")
    if charge.is_dead:
        evidence = f"The provider took the money after the charge was recorded as {charge.phase}."
        events += ask_a_person(charge, "late_success", evidence, "accept")
    twin = payment.find(report.charge_id)
    if twin and twin.id != charge.id:
        for_twin, for_ours = merge(twin, charge.id)
        return for_twin + events + for_ours
    return events


def _progress(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    if report.state == charge.phase or _PROGRESS.get(report.state, -1) < _PROGRESS[charge.phase]:
        return []
    match report.state:
        case "requires_action":
            return [charges.ChargeActionRequired(charge_id=charge.id)]
        case "processing":
            return [charges.ChargeProcessing(charge_id=charge.id)]
        case "declined":
            failure = report.failure or _UNEXPLAINED
            return [charges.ChargeDeclined(charge_id=charge.id, failure=failure, card=report.card)]
        case _:
            authorized = charges.ChargeAuthorized(
                charge_id=charge.id,
                provider_charge_id=report.charge_id,
                card=report.card,
                saved_payment_method=_saved(report),
            )
            return [authorized]


def _ended(charge: Charge, report: PaymentReport) -> PaymentEvent:
    if failure := charge.failure or (report.failure if charge.cancel_reason is None else None):
        return charges.ChargeFailed(charge_id=charge.id, failure=failure)
    reason = charge.cancel_reason or report.cancel_reason or "canceled_at_provider"
    return charges.ChargeCanceled(charge_id=charge.id, reason=reason)


def _saved(report: PaymentReport) -> str | None:
    return report.payment_method if report.saves_payment_method else None


def _mismatch(asked: int, charge: Charge, reported: int, report: PaymentReport) -> str:
    return (
        f"We asked for {asked} {charge.terms.currency} and the provider reports {reported} {report.currency}"
        " (minor units)."
    )
