"""Commands on one charge. Each waits for the provider, and can be given twice without acting twice."""

from typing import Any, TypeVar

from onceledger._calls import Call, Steps, segment
from onceledger._models import Charge, Refund, RefundReason

Subject = TypeVar("Subject", Charge, Refund)


def capture(call: Call, charge_id: str, amount: int) -> Steps[Charge]:
    """Takes `amount` of a hold, and releases the rest."""
    return _command(call, charge_id, "capture", {"amount": amount})


def cancel(call: Call, charge_id: str) -> Steps[Charge]:
    """Releases a hold, or calls off an open charge. A payment already on its way may win, so read the status."""
    return _command(call, charge_id, "cancel", {})


def refresh(call: Call, charge_id: str) -> Steps[Charge]:
    """Has the ledger look at the provider now, as when the browser is back from 3-D Secure."""
    return _command(call, charge_id, "refresh", {})


def refund(
    call: Call,
    charge_id: str,
    amount: int,
    *,
    reference: str,
    reason: RefundReason | None = None,
    note: str | None = None,
    on_behalf_of: str | None = None,
) -> Steps[Refund]:
    """Returns `amount`. `reference` names the thing refunded: asking again gives the first refund, unless it failed."""
    if not reference:  # the ledger would read null as no name, and make a second refund
        raise ValueError("`reference` must name the thing refunded, such as 'return-17'.")
    optional = {"reason": reason, "note": note, "on_behalf_of": on_behalf_of}
    body = {"amount": amount, "reference": reference} | {name: value for name, value in optional.items() if value}
    made = yield from call.post(Refund, f"/v1/charges/{segment(charge_id)}/refunds", body)
    return (yield from settled(call, made))


def settled(call: Call, subject: Subject) -> Steps[Subject]:
    """Once it is no longer pending, or as it stands when the call's time is up."""
    path = f"/v1/{'charges' if isinstance(subject, Charge) else 'refunds'}/{subject.id}"
    while subject.status == "pending" and call.seconds_left:
        subject = yield from call.wait(type(subject), path)
    return subject


def _command(call: Call, charge_id: str, name: str, body: dict[str, Any]) -> Steps[Charge]:
    charge = yield from call.post(Charge, f"/v1/charges/{segment(charge_id)}/{name}", body)
    return (yield from settled(call, charge))
