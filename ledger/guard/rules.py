"""What a call may do to an order, judged on its charges alone."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.guarded import Forward, ForwardedOperation
from ledger.domain.payment import Charge, Payment
from ledger.domain.values import Digests, Terms
from ledger.guard.errors import GuardError

# Later than this, a call for a paid order is more likely a renewal that reuses its id than a retry.
REPEATS_WITHIN = timedelta(days=1)
# A call that left this recently is waited for. It buys fewer calls, and no safety.
STILL_ON_ITS_WAY = timedelta(seconds=3)
HOLD_ON_ITS_WAY = timedelta(minutes=1)

# Each forwarded call is an event, so they come ever more slowly, and then stop.
_PROMPT_FORWARDS = 12
_MAX_FORWARDS = 60
_LONGEST_FORWARD_WAIT_SECONDS = 2 * 3600
# Each object that is replaced, and each create that Stripe refuses, leaves a charge.
_MAX_CHARGES_A_DAY = 100
_TEST_METHOD = "pm_card_"


def holders(payment: Payment, terms: Terms) -> list[Charge]:
    """The charges that hold the order. A reservation with no object holds it against nobody."""
    live = (charge for charge in payment.charges if not charge.is_dead and not charge.is_reservation)
    return [charge for charge in live if charge.is_for_order(terms)]


def has_terms(charge: Charge, digests: Digests) -> bool:
    return charge.guard is not None and charge.guard.digests.terms == digests.terms


def is_unpaid(charge: Charge) -> bool:
    """A guarded object that has taken no money, and for which none is held or on its way."""
    if charge.guard is None or charge.status == "needs_review" or (charge.session_id and not charge.awaits_session):
        return False
    return charge.phase in ("started", "declined") or (charge.phase == "requires_action" and not charge.voucher)


def in_use(standing: Sequence[Charge]) -> GuardError:
    """Names no object of the provider's: it may be another buyer's."""
    charge = next((charge for charge in standing if not charge.is_returned), standing[0])
    if charge.is_returned:
        message = f"This order's money has gone back or is going back ({charge.id}). Use a new order id to charge it."
        return GuardError(400, "reference_refunded", message, earlier=charge.created_at)
    stands = "was paid" if charge.phase == "succeeded" else "has a payment under way"
    message = (
        f"Nothing was charged: this order {stands} ({charge.id}), on other terms or over a day ago. "
        "A new purchase, an instalment or a renewal needs its own id, in metadata[onceledger_reference]."
    )
    return GuardError(400, "reference_in_use", message, earlier=charge.created_at)


def repeats_payment(charge: Charge, digests: Digests, method: str | None, paid_with: str | None, now: datetime) -> bool:
    """Whether the call is the one that paid, or that placed the hold. `method` is the one that the call names."""
    guard = charge.guard
    if guard is None or charge.is_returned or charge.is_closing:
        return False
    if guard.paid_at and now - guard.paid_at >= REPEATS_WITHIN:
        return False
    if charge.session_id:
        return True
    confirms = [forward for forward in charge.forwards if forward.operation == "confirm"]
    standing = {forward.digest for forward in confirms if not forward.failure}
    is_first_unconfirmed = guard.digests.call == digests.call and all(f.digest != digests.call for f in confirms)
    if not (digests.call in standing or is_first_unconfirmed):
        return False
    # Stripe gives a test card a new id each time. Those, and tokens, are told apart only by the calls that were sent.
    is_id = method and method.startswith("pm_") and (paid_with or "").startswith(_TEST_METHOD) == _is_test(method)
    return method == paid_with if is_id else is_first_unconfirmed or len(standing) == 1


def on_its_way(charge: Charge, now: datetime, within: timedelta = STILL_ON_ITS_WAY) -> Forward | None:
    """The last confirm, if it is recent and the provider shows nothing of it yet."""
    last = charge.forwards[-1] if charge.forwards else None
    is_unseen = last and not last.failure and charge.phase in ("started", "declined")
    return last if last and is_unseen and abs(now - last.at) < within else None


def refuse_endless_tries(payment: Payment, now: datetime) -> None:
    tries = (charge for charge in payment.charges if charge.guard and not charge.is_reservation)
    if sum(now - charge.created_at < timedelta(days=1) for charge in tries) >= _MAX_CHARGES_A_DAY:
        message = f"This order was begun anew {_MAX_CHARGES_A_DAY} times in a day. Wait, or use a new order id."
        raise GuardError(400, "too_many_tries", message)


def reserve(
    payment: Payment, ledger_id: str, reference: str, terms: Terms, digests: Digests
) -> charges.ChargeRequested:
    attempt = payment.next_attempt
    charge_id = ids.charge_id(ledger_id, reference, attempt)
    return charges.ChargeRequested(
        charge_id=charge_id, reference=reference, attempt=attempt, terms=terms, guard=digests
    )


def change_terms(charge: Charge, terms: Terms, digests: Digests) -> list[PaymentEvent]:
    if charge.guard is None or (charge.terms, charge.guard.digests) == (terms, digests):
        return []
    return [charges.ChargeTermsChanged(charge_id=charge.id, terms=terms, digests=digests)]


def too_many_tries(charge: Charge, now: datetime) -> GuardError | None:
    count = len(charge.forwards)
    if count >= _MAX_FORWARDS:
        message = f"This payment was tried {count} times. Cancel it, and make a new one."
        return GuardError(400, "too_many_tries", message)
    wait_seconds = min(1.5 ** (count - _PROMPT_FORWARDS), _LONGEST_FORWARD_WAIT_SECONDS)
    if count >= _PROMPT_FORWARDS and abs(now - charge.forwards[-1].at).total_seconds() < wait_seconds:
        message = f"This payment was tried {count} times. Send the request again in {wait_seconds:.0f} s."
        return GuardError(503, "too_many_tries", message)
    return None


def forward(
    charge: Charge,
    operation: ForwardedOperation,
    digest: str,
    caller_key: str | None,
    method: str | None,
    now: datetime,
) -> charges.CallForwarded:
    """Each is numbered, so that a second card works. An intent succeeds at most once, under whatever keys."""
    if refusal := too_many_tries(charge, now):
        raise refusal
    key = f"{ids.provider_key(charge.id, operation, len(charge.forwards))}:{digest}"
    return charges.CallForwarded(
        charge_id=charge.id,
        operation=operation,
        provider_key=key,
        digest=digest,
        caller_key=caller_key,
        payment_method=method,
    )


def _is_test(method: str) -> bool:
    return method.startswith(_TEST_METHOD)
