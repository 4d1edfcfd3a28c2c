"""Where an order stands, judged on all the charges under its reference."""

from typing import Literal, NamedTuple

from ledger.domain.payment import Charge, Payment

OrderState = Literal["unpaid", "pending", "requires_action", "authorized", "paid", "refunded"]

# Of several charges, the one that is first here speaks for the order.
_PRECEDENCE: tuple[OrderState, ...] = ("paid", "authorized", "requires_action", "pending", "refunded", "unpaid")


class OrderStanding(NamedTuple):
    state: OrderState
    charge: Charge | None


def standing(payment: Payment) -> OrderStanding:
    """Among equals the ledger's latest attempt decides, and then the earliest that other code made."""
    charges = sorted(payment.charges, key=lambda charge: -(charge.attempt or 0))
    if charges and (latest := charges[0]).attempt:
        charges = [charge for charge in charges if charge.is_for_order(latest.terms)]
    found = []
    for charge in charges:
        found.append(OrderStanding(_state(charge), charge))
        if found[-1].state == "paid":
            break  # nothing goes before it, and there may be thousands
    return min(found, key=lambda each: _PRECEDENCE.index(each.state), default=OrderStanding("unpaid", None))


def _state(charge: Charge) -> OrderState:
    if charge.is_dead or awaits_another_card(charge):
        return "unpaid"
    if charge.is_returned:
        return "refunded"
    match status := charge.status:
        case "succeeded":
            return "paid"
        case "requires_action" | "authorized":
            return status
        case _:
            return "pending"


def awaits_another_card(charge: Charge) -> bool:
    """A guarded charge stays open after a decline, perhaps for ever, though nothing more is under way."""
    if charge.guard is None or charge.phase != "declined" or charge.is_closing or charge.status == "needs_review":
        return False
    return not charge.forwards or charge.forwards[-1].failure is not None
