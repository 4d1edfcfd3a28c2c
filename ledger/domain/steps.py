"""What a payment needs next from the provider: a pure function of its events."""

from typing import Literal, NamedTuple

from ledger.domain.payment import Charge, Payment, Refund

Action = Literal["create", "confirm", "capture", "cancel", "refund", "refresh", "watch"]

# Work waits in lanes. A pause closes a scope's lanes; `lookups` never closes, so doubts are still resolved.
Lane = Literal["charges", "bulk", "refunds", "lookups"]


class Step(NamedTuple):
    action: Action
    charge_id: str
    refund_id: str | None = None


def next_step(charge: Charge) -> Step | None:
    if charge.phase == "requested":
        return Step("create", charge.id)
    if charge.refreshes_requested > charge.refreshes_done and not charge.merged_into:
        has_object = charge.provider_payment_id or charge.provider_charge_id
        if has_object:
            return Step("refresh", charge.id)
    if charge.watch_ended and charge.is_open and not charge.is_closing:
        return None
    if charge.is_open:
        return Step(_open_charge_action(charge), charge.id)
    if refund := _refund_to_send(charge):
        return Step("refund", charge.id, refund.id)
    if any(refund.is_open for refund in charge.refunds):
        return Step("watch", charge.id)
    return None


def next_steps(payment: Payment) -> list[Step]:
    """One for each unsettled charge, so that a stuck charge holds up no other."""
    return [step for charge in payment.charges if (step := next_step(charge))]


def lane(payment: Payment) -> Lane | None:
    """Where the payment's work waits, or None if it has none."""
    lanes = {_lane(payment.charge(step.charge_id), step) for step in next_steps(payment)}
    return "lookups" if len(lanes) > 1 else next(iter(lanes), None)


def _open_charge_action(charge: Charge) -> Action:
    if charge.phase == "processing":
        return "watch"
    if charge.is_closing:
        return "cancel"
    if charge.status == "needs_review":
        return "watch"
    if charge.phase == "started":
        return "confirm"
    return "watch" if charge.amount_to_capture is None else "capture"


def _refund_to_send(charge: Charge) -> Refund | None:
    """One refund of ours is open at the provider at a time, so that a look can tell what became of it."""
    for refund in charge.refunds:
        if refund.provider_key and refund.is_open:
            return refund if refund.phase == "started" and not charge.open_reviews(refund.id) else None
    unsent = (refund for refund in charge.refunds if refund.phase == "requested")
    return next((refund for refund in unsent if not charge.open_reviews(refund.id)), None)


def _lane(charge: Charge, step: Step) -> Lane:
    if step.action == "create":
        return charge.lane
    if step.refund_id and charge.refund(step.refund_id).phase == "requested":
        return "refunds"
    return "lookups"
