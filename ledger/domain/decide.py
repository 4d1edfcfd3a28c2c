"""Which events a command leads to. Only this module refuses commands."""

from datetime import timedelta
from typing import NamedTuple

from ledger.domain import commands, ids
from ledger.domain.events import PaymentEvent, charges, refunds, reviews
from ledger.domain.guarded import REPLACED
from ledger.domain.money import written
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.domain.values import Failure

MAX_DECLINES_A_DAY = 10
# People keep the earliest of a run of duplicates or the latest, so a refund names this many at each end.
_TWINS_AT_EACH_END = 3

NOT_APPROVED = Failure(code="not_approved", message="The refund was not approved, and was never sent.")
_NOT_MADE = Failure(code="failed_in_review", message="A person decided that this refund was not made.")


class Decision(NamedTuple):
    """The charge, refund or review that answers the command. No events means that it was already so."""

    subject_id: str
    events: list[PaymentEvent]


def decide(payment: Payment, command: commands.Command) -> Decision:
    """Raises `Refusal` if the command would break a rule."""
    if isinstance(command, commands.RequestCharge):
        return _request_charge(payment, command)
    charge = payment.charge(command.charge_id)
    match command:
        case commands.RequestRefund():
            return _request_refund(payment, charge, command)
        case commands.CaptureCharge():
            return Decision(charge.id, _capture(payment, charge, command.amount or charge.terms.amount, command.reason))
        case commands.CancelCharge():
            return Decision(charge.id, _cancel(charge, command.reason))
        case commands.RefreshCharge():
            return Decision(charge.id, [charges.RefreshRequested(charge_id=charge.id)])
        case commands.ResolveReview():
            return Decision(command.review_id, _resolve(charge, command))


def call_off(charge: Charge, reason: str) -> list[PaymentEvent]:
    """Ends a charge at once if nothing can confirm it; otherwise only the provider can end it."""
    if charge.phase == "requested":
        return [charges.ChargeCanceled(charge_id=charge.id, reason=reason)]
    if charge.is_open and not charge.is_closing and not charge.is_uncancelable:
        return [charges.CancelRequested(charge_id=charge.id, reason=reason)]
    return []


def _request_charge(payment: Payment, command: commands.RequestCharge) -> Decision:
    live = [charge for charge in payment.charges if not charge.is_dead and charge.is_for_order(command.terms)]
    if holders := [charge for charge in live if not charge.is_reservation]:
        return Decision(_same_live_charge(holders, command).id, [])
    _refuse_hopeless_card(payment, command)
    attempt = payment.next_attempt
    requested = charges.ChargeRequested(
        charge_id=ids.charge_id(command.ledger_id, command.reference, attempt),
        reference=command.reference,
        attempt=attempt,
        terms=command.terms,
        flags=command.flags,
        lane=command.lane,
    )
    taken_over = [event for charge in live for event in call_off(charge, REPLACED)]
    return Decision(requested.charge_id, [*taken_over, requested])


def _same_live_charge(live: list[Charge], command: commands.RequestCharge) -> Charge:
    standing = [charge for charge in live if not charge.is_returned]
    if not standing:
        detail = "The money for this reference has gone back, so it is not paid. Use a new reference."
        raise Refusal(Code.REFERENCE_REFUNDED, detail, charge=live[0].id)
    for charge in standing:
        if not charge.terms.differences(command.terms):
            return charge
    differs = standing[0].terms.differences(command.terms)
    advice = "Other code made it, perhaps for another shop. Look at it" if standing[0].adopted else "Cancel it"
    detail = (
        f"This request was not charged: the reference has a live charge that differs in {', '.join(differs)}. "
        f"That charge pays only for its own terms. {advice}, or use a new reference for a new purchase."
    )
    raise Refusal(Code.REFERENCE_IN_USE, detail, charge=standing[0].id, differs=differs)


def _refuse_hopeless_card(payment: Payment, command: commands.RequestCharge) -> None:
    declines_today = 0
    for charge in payment.charges:
        if charge.failure and charge.terms.payment_method == command.terms.payment_method:
            if charge.failure.advice_code == "do_not_try_again":
                detail = "The bank advised against trying this card again. Ask the customer for another."
                raise Refusal(Code.DO_NOT_RETRY, detail, charge=charge.id)
            declines_today += command.now - charge.created_at < timedelta(days=1)
    if declines_today >= MAX_DECLINES_A_DAY:
        detail = f"This card was declined {MAX_DECLINES_A_DAY} times in a day. Wait, or ask for another."
        raise Refusal(Code.DO_NOT_RETRY, detail, charge=payment.charges[-1].id)


def _request_refund(payment: Payment, charge: Charge, command: commands.RequestRefund) -> Decision:
    # Repeats come first, or a retry would be refused by its own reservation.
    refund_id = _refund_id(charge, command)
    if same := charge.find_refund(refund_id):
        if command.amount in (None, same.amount) and command.reason == same.reason:
            return Decision(same.id, [])
        detail = "A refund with other terms was made under this reference or key. Use a new one."
        raise Refusal(Code.REFUND_REFERENCE_IN_USE, detail, refund=same.id)

    if command.if_version not in (None, payment.version):
        detail = f"The charge is at version {payment.version}. Read it again before refunding."
        raise Refusal(Code.CHARGE_CHANGED, detail)
    if charge.status != "succeeded":
        raise Refusal(Code.CHARGE_NOT_REFUNDABLE, f"Only a succeeded charge can be refunded; this {_stands(charge)}.")
    if charge.is_blocked_by_dispute:
        raise Refusal(Code.CHARGE_DISPUTED, "The bank is handling a dispute. A refund now could pay twice.")
    paying = _paying_twins(charge, command) if command.reason == "duplicate" else []
    left = max(charge.amount_left, 0)
    amount = command.amount or left
    if not 0 < amount <= left:
        share = f"{written(left, charge.currency)} of {written(charge.amount_captured, charge.currency)}"
        detail = f"{share} is left to refund, counting refunds under way."
        raise Refusal(Code.REFUND_EXCEEDS_CHARGE, detail)
    requested = refunds.RefundRequested(
        charge_id=charge.id,
        refund_id=refund_id,
        amount=amount,
        currency=charge.currency,
        reason=command.reason,
        note=command.note,
        reference=command.reference,
        kept_charge_id=command.kept_charge_id,
        twin_charge_ids=tuple(paying) or None,
        on_behalf_of=command.on_behalf_of,
        guard=command.guard,
    )
    return Decision(refund_id, [requested])


def _stands(charge: Charge) -> str:
    waits = {"needs_review": "waits for a review", "requires_action": "waits for the customer"}
    return waits.get(charge.status, f"is {charge.status}")


def _paying_twins(charge: Charge, command: commands.RequestRefund) -> list[str]:
    """Those that the refund of a duplicate rests on. Refuses if the charge had twins, and is all that now pays."""
    if charge.kept:
        raise Refusal(Code.CHARGE_KEPT, "This charge pays for the order; a cleanup refunded its duplicate.")
    if paying := [twin.id for twin in command.twins if twin.can_be_kept]:
        del paying[_TWINS_AT_EACH_END:-_TWINS_AT_EACH_END]
    elif command.twins:
        detail = f"This charge pays for the order: its duplicate {command.twins[0].id} has gone back, or is going back."
        raise Refusal(Code.CHARGE_KEPT, detail)
    elif charge.merged_from and charge.is_imported and not command.kept_charge_id:
        detail = f"This charge pays for the order: {charge.merged_from} was the same payment, and no duplicate."
        raise Refusal(Code.CHARGE_KEPT, detail)
    return paying


def _refund_id(charge: Charge, command: commands.RequestRefund) -> str:
    """The id of the refund that already answers this command, or the next free one."""
    if command.reference is None:
        return ids.keyed_refund_id(charge.id, command.idempotency_key)
    for refund in charge.refunds:
        if refund.reference == command.reference and refund.phase != "failed":
            return refund.id
    attempt = 1
    while charge.find_refund(ids.referenced_refund_id(charge.id, command.reference, attempt)):
        attempt += 1
    return ids.referenced_refund_id(charge.id, command.reference, attempt)


def _capture(payment: Payment, charge: Charge, amount: int, reason: str | None) -> list[PaymentEvent]:
    if charge.amount_to_capture == amount and not charge.is_closing and not charge.is_dead:
        return []
    if charge.is_imported and charge.is_open:
        raise Refusal(
            Code.CHARGE_NOT_CAPTURABLE, "Other code made this payment. Capture it there, or in the dashboard."
        )
    if charge.status != "authorized":
        detail = f"Only an authorized charge can be captured, and only once; this {_stands(charge)}."
        raise Refusal(Code.CHARGE_NOT_CAPTURABLE, detail)
    if amount > charge.terms.amount:
        held = written(charge.terms.amount, charge.terms.currency)
        raise Refusal(Code.CHARGE_NOT_CAPTURABLE, f"At most the {held} held can be captured.")
    if any(rival.pays for rival in payment.rivals(charge)):
        raise Refusal(Code.CHARGE_NOT_CAPTURABLE, "Another charge has paid for this reference. Cancel this hold.")
    key = charge.provider_key("capture")
    return [charges.CaptureRequested(charge_id=charge.id, amount=amount, provider_key=key, reason=reason)]


def _cancel(charge: Charge, reason: str) -> list[PaymentEvent]:
    if charge.phase == "succeeded":
        raise Refusal(Code.CHARGE_NOT_CANCELABLE, "The money has moved. Refund the charge instead.")
    if charge.phase == "failed":
        raise Refusal(Code.CHARGE_NOT_CANCELABLE, "The charge has failed, so there is nothing to cancel.")
    if charge.status == "pending" and charge.amount_to_capture is not None and not charge.is_closing:
        raise Refusal(Code.CHARGE_NOT_CANCELABLE, "A capture is under way. Refund the charge once it succeeds.")
    if charge.is_imported and charge.is_open and not _is_reachable_hold(charge):
        detail = "Other code made this payment, and only a hold that the provider has shown us can be cancelled here."
        raise Refusal(Code.CHARGE_NOT_CANCELABLE, detail)
    if charge.is_uncancelable:
        detail = "The provider cannot cancel a voucher. Wait until it expires, or refund it once it is paid."
        raise Refusal(Code.CHARGE_NOT_CANCELABLE, detail)
    return call_off(charge, reason)


def _is_reachable_hold(charge: Charge) -> bool:
    return charge.phase == "authorized" and bool(charge.provider_payment_id) and charge.watch_ended != "not_found"


def _resolve(charge: Charge, command: commands.ResolveReview) -> list[PaymentEvent]:
    review = next((review for review in charge.reviews if review.id == command.review_id), None)
    if review is None or not review.is_open:
        raise Refusal(Code.REVIEW_CLOSED, "This review was settled meanwhile. Read the charge again.")
    if command.choice not in review.choices:
        raise invalid("choice", f"must be one of: {', '.join(review.choices)}")
    events: list[PaymentEvent] = [
        reviews.ReviewResolved(charge_id=charge.id, review_id=review.id, choice=command.choice, reason=command.reason)
    ]
    if command.choice == "cancel":
        events += call_off(charge, "review")
    if command.choice == "mark_failed" and review.refund_id and charge.refund(review.refund_id).is_open:
        failure = NOT_APPROVED if review.kind == "refund_approval" else _NOT_MADE
        events.append(refunds.RefundFailed(charge_id=charge.id, refund_id=review.refund_id, failure=failure))
    return events
