"""Reading an order, and judging it against what the shop expects."""

import re
from typing import Any, NamedTuple, Self, assert_never

from onceledger._calls import Call, Steps, segment
from onceledger._errors import NoAnswer, Refused
from onceledger._models import Charge, Model, Order
from onceledger._outcomes import Authorized, Mismatch, Outcome, Paid, Pending, Refunded, RequiresAction, Unpaid


class Purchase(NamedTuple):
    amount: int
    currency: str
    customer: str

    @classmethod
    def of(cls, amount: int, currency: str, customer: str) -> Self:
        # The ledger keeps only a digest of an address, so the customer's own payment would look like a stranger's.
        if not customer or re.search("@|%(25)?40", customer):
            raise ValueError("`customer` must be your own id for them, with no @ in it. An address goes in `email`.")
        return cls(amount, currency.upper(), customer)


class _Action(Model):
    client_secret: str | None
    next_action: dict[str, Any] | None


def order(call: Call, reference: str) -> Steps[Order]:
    """The order as the ledger has it. To decide whether to fulfil, use `check`."""
    found = yield from call.get(Order, f"/v1/references/{segment(reference)}")
    if found.reference != reference:
        raise NoAnswer(f"The ledger was asked about {reference!r}, and answered about {found.reference!r}.")
    return found


def check(call: Call, reference: str, amount: int, currency: str, *, customer: str) -> Steps[Outcome]:
    """Where the order stands now, for this price and customer. It changes nothing, and does not wait."""
    purchase = Purchase.of(amount, currency, customer)
    return (yield from outcome_of(call, (yield from order(call, reference)), purchase))


def deciding_charge(found: Order) -> Charge | None:
    return next((charge for charge in found.attempts if charge.id == found.charge), None)


def outcome_of(call: Call, found: Order, purchase: Purchase) -> Steps[Outcome]:
    charge = deciding_charge(found)
    if charge is None or found.state == "unpaid":
        return Unpaid(charge, charge.failure if charge else None)
    if found.state == "refunded":
        return Refunded(charge) if found.customer == purchase.customer else Mismatch(charge)
    if (found.amount, found.currency, found.customer) != purchase:
        return Mismatch(charge)
    match found.state:
        case "paid":
            return Paid(charge)
        case "authorized":
            return Authorized(charge)
        case "pending":
            return Pending(charge)
        case "requires_action":
            return (yield from _challenge(call, charge))
        case _:
            assert_never(found.state)


def _challenge(call: Call, charge: Charge) -> Steps[RequiresAction | Pending]:
    try:
        action = yield from call.get(_Action, f"/v1/charges/{charge.id}/action")
    except Refused as refusal:
        if refusal.code != "no_action_required":
            raise
        return Pending(charge)  # the customer has acted, and the ledger has yet to hear how it went
    return RequiresAction(charge, action.client_secret, action.next_action)
