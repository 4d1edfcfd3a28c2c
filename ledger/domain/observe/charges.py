"""Which events a provider's word on a charge leads to.

Reports arrive late, twice and out of order, so each function here only ever moves a charge forward and yields
nothing for news that is old.
"""

from datetime import datetime, timedelta

from ledger.domain import ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.observe.following import follow
from ledger.domain.observe.merging import find_twin, identify, merge, outranks
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.reviews import ask_a_person, settle_reviews
from ledger.domain.values import UNEXPLAINED_DECLINE, ChargeOperation, Failure, Operation

# Enough to show support what happened, without letting an outage fill the log.
MAX_UNANSWERED_RECORDED = 5
# Each new key is an event too, so they come ever more slowly. The last is tried until the provider forgets it.
_PROMPT_RENEWALS = 4
_MAX_RENEWALS = 36
_LONGEST_RENEWAL_WAIT_SECONDS = 2 * 3600

# A declined payment can be confirmed again, so a payment can go round the three middle states unseen. Old news among
# them is corrected by the next look.
_PROGRESS = {"started": 0, "requires_action": 1, "processing": 1, "declined": 1, "authorized": 2}
# For a challenge that no request foresaw, such as one found after a restore.
_LONGEST_CHALLENGE = timedelta(hours=1)


def start(charge: Charge, provider_payment_id: str) -> list[PaymentEvent]:
    """The first provider payment to be recorded wins. Any other is a spare that nothing will confirm."""
    if charge.phase != "requested":
        return []
    key = charge.provider_key("confirm")
    return [charges.ChargeStarted(charge_id=charge.id, provider_payment_id=provider_payment_id, provider_key=key)]


def has_terms_of(charge: Charge, report: PaymentReport) -> bool:
    """Ids are derived, so after a restore a payment can bear a charge's id and have been made for another request."""
    terms, method = charge.terms, charge.terms.reusable_payment_method
    theirs = (report.amount, report.currency, report.mark and report.mark.customer, report.provider_customer)
    if theirs != (terms.amount, terms.currency, terms.customer, terms.provider_customer):
        return False
    if report.state != "succeeded" and report.captures_later == terms.capture:
        return False
    if report.state == "unconfirmed":
        return (report.payment_method, report.saves_payment_method) == (method, terms.save_payment_method)
    # A decline takes the method off the payment.
    return method is None or report.payment_method in (None, method)


def resume(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Goes on with an unconfirmed payment from an earlier call. One with other terms is only cancelled."""
    events = start(charge, report.payment_id or "")
    if events and not has_terms_of(charge, report):
        message = "An earlier request for this reference, since forgotten, left a payment with other terms. Send again."
        events.append(charges.ChargeDeclined(charge_id=charge.id, failure=Failure(code="superseded", message=message)))
    return events


def observe_payment(payment: Payment, charge_id: str, report: PaymentReport) -> list[PaymentEvent]:
    charge = payment.charge(charge_id)
    if charge.merged_into:
        return []
    if charge.phase == "succeeded":
        return identify(payment, charge, report)
    if report.state == "succeeded":
        return _succeeded(payment, charge, report)
    if charge.is_imported:
        return identify(payment, charge, report) or follow(charge, report)
    if not charge.is_open:
        return []
    if report.state == "canceled":
        settled = settle_reviews(charge, ("unknown_status", "amount_mismatch"), "The provider cancelled it.")
        return [*settled, _ended(charge, report)]
    if report.state == "unrecognised":
        evidence = f"The provider reports the status {report.provider_status!r}, which we do not know."
        return ask_a_person(charge, "unknown_status", evidence, "cancel")
    events = settle_reviews(charge, ("unknown_status",), f"The provider now reports it {report.state}.", final=False)
    if (report.amount, report.currency) != (charge.terms.amount, charge.terms.currency):
        evidence = _mismatch(charge.terms.amount, charge, report.amount, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "cancel")
    return events + _progress(charge, report)


def observe_unpaid(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """An export can call a debit paid that then failed. The report must be newer than the charge's success."""
    standing = charge.amount_captured - charge.amount_refunded - charge.amount_disputed
    if report.state not in ("declined", "canceled") or standing <= charge.amount_reversed:
        return []
    return [
        charges.ChargeAdjusted(charge_id=charge.id, amount_captured=charge.amount_captured, amount_reversed=standing)
    ]


def refused(charge: Charge, operation: ChargeOperation, failure: Failure) -> list[PaymentEvent]:
    """The provider turned a call down, and a look taken afterwards has been recorded."""
    if operation == "create" and charge.phase == "requested":
        return [charges.ChargeFailed(charge_id=charge.id, failure=failure)]
    if operation == "cancel" and charge.phase == "requires_action" and charge.voucher and charge.is_closing:
        return [charges.CancelRefused(charge_id=charge.id)]
    stuck_in = {"confirm": "started", "capture": "authorized"}.get(operation)
    if charge.phase == stuck_in and not charge.is_closing:
        return [charges.ChargeDeclined(charge_id=charge.id, failure=failure)]
    return []


def unanswered(charge: Charge, operation: Operation, cause: str) -> list[PaymentEvent]:
    if charge.unanswered_calls >= MAX_UNANSWERED_RECORDED:
        return []
    return [charges.ProviderCallUnanswered(charge_id=charge.id, operation=operation, cause=cause)]


def renew_key(charge: Charge, operation: ChargeOperation, spent_key: str, now: datetime) -> list[PaymentEvent]:
    """Safe because the provider's payment succeeds at most once, under whatever keys. A refresh ends the wait."""
    if not charge.is_open or charge.provider_key(operation) != spent_key:
        return []
    renewals = charge.renewed_keys.count(operation)
    if renewals >= _PROMPT_RENEWALS and charge.key_renewed_at:
        wait_seconds = min(2 * 1.7 ** (min(renewals, _MAX_RENEWALS) - _PROMPT_RENEWALS), _LONGEST_RENEWAL_WAIT_SECONDS)
        if renewals >= _MAX_RENEWALS or (now - charge.key_renewed_at).total_seconds() < wait_seconds:
            return []
    key = ids.provider_key(charge.id, operation, renewals + 1)
    return [charges.ProviderKeyRenewed(charge_id=charge.id, operation=operation, provider_key=key)]


def may_yet_pay(charge: Charge) -> bool:
    """Whether we, or a customer who is still deciding, are about to take money for it."""
    waiting = charge.phase in ("requested", "started", "requires_action") or charge.amount_to_capture is not None
    return waiting and charge.is_open and not (charge.is_closing or charge.is_uncancelable or charge.is_imported)


def give_up(payment: Payment, charge_id: str, now: datetime) -> list[PaymentEvent]:
    """Calls off a charge that should no longer take money."""
    charge = payment.charge(charge_id)
    if not may_yet_pay(charge):
        return []
    if len(payment.charges) > 1 and (reason := _beaten(charge, payment.rivals(charge))):
        return call_off(charge, reason)
    return call_off(charge, "expired") if _has_expired(charge, now) else []


def refreshed(charge: Charge, requests: int) -> list[PaymentEvent]:
    if requests <= charge.refreshes_done or charge.merged_into:
        return []
    return [charges.ChargeRefreshed(charge_id=charge.id, requests=requests)]


def _beaten(charge: Charge, rivals: list[Charge]) -> str | None:
    """Why another charge holds the reference. `already_paid` is never said of our charge for another purchase."""
    if paid := next((rival for rival in rivals if rival.pays), None):
        theirs, ours = ((c.terms.customer, c.terms.amount, c.terms.currency) for c in (paid, charge))
        return "already_paid" if paid.terms.customer is None or theirs == ours else "superseded"
    # Other code's returned payment pays for nothing. One of our own means that the order was placed, and undone.
    if any(rival.is_returned and rival.terms.customer for rival in rivals):
        return "superseded"
    ahead = any(rival.is_open and (_PROGRESS.get(rival.phase) or rival.status == "needs_review") for rival in rivals)
    return "superseded" if ahead and charge.phase in ("requested", "started") else None


def _has_expired(charge: Charge, now: datetime) -> bool:
    expires_at = charge.terms.expires_at
    if charge.phase == "requires_action":
        # A voucher has days to run, and ends by itself at the provider.
        return not charge.voucher and now >= (expires_at or charge.created_at + _LONGEST_CHALLENGE)
    return charge.phase in ("requested", "started") and expires_at is not None and now >= expires_at


def _succeeded(payment: Payment, charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    twin = find_twin(payment, charge, report)
    if twin and charge.is_imported and outranks(twin, charge):
        return observe_payment(payment, twin.id, report)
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
    if not charge.is_imported:
        events += _surprises(charge, report)
    for_twin, for_survivor = merge(twin, charge.id) if twin else ([], [])
    return for_twin + events + for_survivor


def _surprises(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Reviews of a success that is not what we asked for."""
    events = []
    expected = charge.amount_to_capture or charge.terms.amount
    if (report.amount_captured, report.currency) != (expected, charge.terms.currency):
        evidence = _mismatch(expected, charge, report.amount_captured, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "accept")
    if charge.is_dead or charge.revived:
        evidence = "The provider took the money of a charge that was recorded as failed or cancelled."
        events += ask_a_person(charge, "late_success", evidence, "accept")
    return events


def _progress(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    is_same = report.state == charge.phase and (charge.phase != "requires_action" or report.voucher == charge.voucher)
    if is_same or _PROGRESS.get(report.state, -1) < _PROGRESS[charge.phase]:
        return []
    match report.state:
        case "requires_action":
            return [charges.ChargeActionRequired(charge_id=charge.id, voucher=report.voucher)]
        case "processing":
            return [charges.ChargeProcessing(charge_id=charge.id)]
        case "declined":
            failure = report.failure or UNEXPLAINED_DECLINE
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
