"""Reading an order, and judging it against what the shop expects."""

from typing import Any, NamedTuple, assert_never

from onceledger._calls import Call, Steps, segment
from onceledger._charges import refresh as refresh_charge
from onceledger._errors import NoAnswer, Refused
from onceledger._models import Charge, Model, Order
from onceledger._outcomes import Authorized, Mismatch, Outcome, Paid, Pending, Refunded, RequiresAction, Unpaid


class Purchase(NamedTuple):
    amount: int
    currency: str
    customer: str


class _Action(Model):
    client_secret: str | None
    next_action: dict[str, Any] | None


def order(call: Call, reference: str, *, customer: str = "") -> Steps[Order]:
    """The order as the ledger has it. To decide whether to fulfil, use `check`.

    A customer id that holds an email address comes as a digest, unless you give it as `customer`.
    """
    headers = {"Onceledger-Customer": segment(customer)}
    found = yield from call.get(Order, f"/v1/references/{segment(reference)}", headers=headers)
    if found.reference != reference:
        raise NoAnswer(f"The ledger was asked about {reference!r}, and answered about {found.reference!r}.")
    return found


def check(
    call: Call, reference: str, amount: int, currency: str, *, customer: str, refresh: bool = False
) -> Steps[Outcome]:
    """Where the order stands now, for this price and customer. It moves no money.

    With `refresh`, as when the browser is back from 3-D Secure, it asks the provider about an open charge, and waits.
    """
    found = yield from order(call, reference, customer=customer)
    if refresh and found.charge and found.state in ("requires_action", "pending"):
        yield from refresh_charge(call, found.charge)
        found = yield from order(call, reference, customer=customer)
    return (yield from outcome_of(call, found, Purchase(amount, currency.upper(), customer)))


def deciding_charge(found: Order) -> Charge | None:
    return next((charge for charge in found.attempts if charge.id == found.charge), None)


def outcome_of(call: Call, found: Order, purchase: Purchase) -> Steps[Outcome]:
    charge = deciding_charge(found)
    if charge is None or found.can_retry:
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
        case "pending" | "unpaid":  # a declined charge of the guard's still holds its order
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
