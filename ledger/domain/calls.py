"""What the calls for a charge lead to: starting it, a rejection, no answer, a new key, and giving up."""

from datetime import datetime, timedelta

from ledger.domain import ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.observe.charges import has_terms_of
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.values import ChargeOperation, Failure, Operation

# Enough to show support what happened, without letting an outage fill the log.
MAX_UNANSWERED_RECORDED = 5
# Each new key is an event too, so they come ever more slowly. The last is tried until the provider forgets it.
_PROMPT_RENEWALS = 4
_MAX_RENEWALS = 36
_LONGEST_RENEWAL_WAIT_SECONDS = 2 * 3600

# How long the guard's work waits for its caller to try again.
CALLER_RETURNS_WITHIN = timedelta(minutes=15)

# For a challenge that no request foresaw, such as one found after a restore.
_LONGEST_CHALLENGE = timedelta(hours=1)
_UNCONFIRMED = ("requested", "started")


def start(charge: Charge, provider_payment_id: str) -> list[PaymentEvent]:
    """The first provider payment to be recorded wins. Any other is a spare that nothing will confirm."""
    if charge.phase != "requested":
        return []
    key = charge.provider_key("confirm")
    return [charges.ChargeStarted(charge_id=charge.id, provider_payment_id=provider_payment_id, provider_key=key)]


def resume(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Goes on with an unconfirmed payment from an earlier call. One with other terms is only cancelled."""
    events = start(charge, report.payment_id or "")
    if events and not has_terms_of(charge, report):
        message = "An earlier request for this reference, since forgotten, left a payment with other terms. Send again."
        events.append(charges.ChargeDeclined(charge_id=charge.id, failure=Failure(code="superseded", message=message)))
    return events


def rejected(charge: Charge, operation: ChargeOperation, failure: Failure) -> list[PaymentEvent]:
    """The provider turned a call down, and a read made afterwards has been recorded."""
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
        if renewals >= _MAX_RENEWALS or abs(now - charge.key_renewed_at).total_seconds() < wait_seconds:
            return []
    key = ids.provider_key(charge.id, operation, renewals + 1)
    return [charges.ProviderKeyRenewed(charge_id=charge.id, operation=operation, provider_key=key)]


def may_yet_pay(charge: Charge) -> bool:
    """Whether we, or a customer who is still deciding, are about to take money for it."""
    undecided = charge.phase in ("requested", "started", "requires_action") and charge.guard is None
    waiting = undecided or charge.amount_to_capture is not None
    return waiting and charge.is_open and not (charge.is_closing or charge.is_uncancelable or charge.is_imported)


def give_up(payment: Payment, charge_id: str, now: datetime) -> list[PaymentEvent]:
    """Calls off a charge that should no longer take money."""
    charge = payment.charge(charge_id)
    if not may_yet_pay(charge):
        return []
    if len(payment.charges) > 1 and (reason := _beaten(charge, payment.rivals(charge))):
        return call_off(charge, reason)
    return call_off(charge, "expired") if _has_expired(charge, now) else []


def stand_aside(charge: Charge, now: datetime) -> list[PaymentEvent]:
    """Beside a payment in doubt. A challenge cannot be made to wait, and a charge that waits still expires."""
    if not may_yet_pay(charge):
        return []
    if _has_expired(charge, now):
        return call_off(charge, "expired")
    return call_off(charge, "superseded") if charge.phase == "requires_action" else []


def abandon(charge: Charge, now: datetime) -> list[PaymentEvent]:
    """Ends a reservation of the guard's whose caller never came back. Nothing was handed out for it."""
    is_left = charge.is_reservation and now - charge.created_at >= CALLER_RETURNS_WITHIN
    return call_off(charge, "abandoned") if is_left else []


def supersede(charge: Charge) -> list[PaymentEvent]:
    """Ends a reservation of the guard's whose create has already made an object that it cannot use."""
    return call_off(charge, "superseded") if charge.is_reservation else []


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
    if any(rival.is_returned and (rival.terms.customer or rival.guard) for rival in rivals):
        return "superseded"
    ahead = any(r.is_open and (r.phase not in _UNCONFIRMED or r.guard or r.status == "needs_review") for r in rivals)
    return "superseded" if ahead and charge.phase in _UNCONFIRMED else None


def _has_expired(charge: Charge, now: datetime) -> bool:
    expires_at = charge.terms.expires_at
    if charge.phase == "requires_action":
        # A voucher has days to run, and ends by itself at the provider.
        return not charge.voucher and now >= (expires_at or charge.created_at + _LONGEST_CHALLENGE)
    return charge.phase in _UNCONFIRMED and expires_at is not None and now >= expires_at
