"""What a payment needs next from the provider: a pure function of its events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Literal

from ledger.domain.payment import Charge, Payment, Refund

# Work waits in lanes. A pause closes a scope's lanes; `lookups` never closes, so doubts are still resolved.
# `others` holds webhooks about other code's payments, and no payment waits there.
Lane = Literal["charges", "bulk", "refunds", "lookups", "others"]


@dataclass(frozen=True)
class _OnCharge:
    charge_id: str


class Create(_OnCharge):
    operation: Final = "create"


class Confirm(_OnCharge):
    operation: Final = "confirm"


class Capture(_OnCharge):
    operation: Final = "capture"


class Cancel(_OnCharge):
    operation: Final = "cancel"


class Refresh(_OnCharge):
    """Read all that the provider has on the charge, because someone asked."""


class Poll(_OnCharge):
    """Read the charge or its refunds now and then, in case no webhook comes."""


@dataclass(frozen=True)
class SendRefund(_OnCharge):
    refund_id: str


ChargeCall = Create | Confirm | Capture | Cancel
Step = ChargeCall | Refresh | Poll | SendRefund


def next_step(charge: Charge) -> Step | None:
    if charge.phase == "requested":
        return Poll(charge.id) if charge.guard else Create(charge.id)
    wants_refresh = charge.refreshes_requested > charge.refreshes_done and not charge.merged_into
    if wants_refresh and (charge.provider_payment_id or charge.provider_charge_id or charge.session_id):
        return Refresh(charge.id)
    if charge.is_open:
        is_asked = charge.is_closing or charge.amount_to_capture is not None
        return None if charge.watch_ended and (charge.outlives_its_page or not is_asked) else _open_charge_step(charge)
    if not charge.refunds.open:
        return Poll(charge.id) if charge.lacks_card else None
    if refund := _refund_to_send(charge):
        return SendRefund(charge.id, refund.id)
    return Poll(charge.id)


def next_steps(payment: Payment, charge_ids: Iterable[str] | None = None) -> list[Step]:
    """One for each unsettled charge, so that a stuck charge holds up no other."""
    charges = payment.charges.unsettled() if charge_ids is None else map(payment.charge, charge_ids)
    return [step for charge in charges if (step := next_step(charge))]


def lane(payment: Payment) -> Lane | None:
    """Where the payment's work waits, or None if it has none."""
    found = None
    for charge in payment.charges.unsettled():
        if step := next_step(charge):
            own = _lane(charge, step)
            if own == "lookups" or found not in (None, own):
                return "lookups"
            found = own
    return found


def _open_charge_step(charge: Charge) -> Step:
    if charge.phase == "processing" or charge.outlives_its_page:
        return Poll(charge.id)
    if charge.is_closing:
        return Cancel(charge.id)
    if charge.status == "needs_review":
        return Poll(charge.id)
    if charge.phase == "started" and charge.guard is None:
        return Confirm(charge.id)
    return Poll(charge.id) if charge.amount_to_capture is None else Capture(charge.id)


def _refund_to_send(charge: Charge) -> Refund | None:
    """One refund of ours is open at the provider at a time, so that a read can tell what became of it.

    Never one of the guard's: only its caller has the parameters.
    """
    for refund in charge.refunds:
        if refund.provider_key and refund.is_open:
            is_due = refund.phase == "started" and not (refund.guard or charge.open_reviews(refund.id))
            return refund if is_due else None
    unsent = (refund for refund in charge.refunds if refund.phase == "requested" and not refund.guard)
    return next((refund for refund in unsent if not charge.open_reviews(refund.id)), None)


def _lane(charge: Charge, step: Step) -> Lane:
    if isinstance(step, Create):
        return charge.lane
    if isinstance(step, SendRefund) and charge.refund(step.refund_id).phase == "requested":
        return "refunds"
    return "lookups"
