"""Paying for an order.

The ledger allows a reference one live charge, so no call can pay twice. What is decided here is whether to make a new
attempt, and under which key.
"""

import json
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, TypedDict, Unpack

from onceledger._calls import Call, Steps
from onceledger._charges import cancel, refresh, settled
from onceledger._errors import Refused
from onceledger._models import Charge, Failure, Order
from onceledger._orders import Purchase, deciding_charge, order, outcome_of
from onceledger._outcomes import Outcome, Unpaid

_DEAD = ("failed", "canceled")
_TERMS = ("amount", "currency", "customer", "provider_customer", "payment_method", "capture")
# A further round is needed only if another press took the order just after this one had freed it.
_ROUNDS = 5


class PayOptions(TypedDict, total=False):
    """The other fields of `POST /v1/charges`."""

    provider_customer: str | None
    email: str | None
    description: str | None
    metadata: dict[str, str] | None
    statement_descriptor_suffix: str | None
    capture: bool
    customer_present: bool | None
    save_payment_method: bool
    return_url: str | None
    expires_at: datetime | None


def pay(
    call: Call,
    reference: str,
    amount: int,
    currency: str,
    *,
    customer: str,
    payment_method: str,
    retry_after: timedelta = timedelta(hours=12),
    **options: Unpack[PayOptions],
) -> Steps[Outcome]:
    """Pays for the order unless it is paid, waits, and says where it then stands. It is safe to call again.

    `amount` is in minor units. A payment method whose attempt at this price failed or was cancelled is not tried again
    within `retry_after`, except a saved one with `customer_present=True`.
    """
    purchase = Purchase(amount, currency.upper(), customer)
    request = {"reference": reference, **purchase._asdict(), "payment_method": payment_method, "capture": True}
    request |= options
    if options.get("customer_present") and not _is_token(payment_method):
        retry_after = timedelta(0)
    try:
        for _ in range(_ROUNDS):
            if (yield from _attempt(call, request, retry_after)):
                break
    except Refused as refusal:
        if refusal.code != "do_not_retry":
            raise
        declined = yield from call.get(Charge, f"/v1/charges/{refusal.problem['charge']}")
        return Unpaid(declined, Failure(code=refusal.code, message="This card cannot be tried again. Use another."))
    return (yield from outcome_of(call, (yield from _settled_order(call, reference, customer)), purchase))


def _attempt(call: Call, request: dict[str, Any], retry_after: timedelta) -> Steps[bool]:
    """Sends the request unless it repeats an attempt. False if a charge was in the way, and is now dead."""
    found = yield from order(call, request["reference"], customer=request["customer"])
    if same := _same_attempt(found, request):
        if same.status == "requires_action":
            yield from refresh(call, same.id)
        age = max(datetime.now(UTC) - same.created_at, timedelta(0))
        if same.status not in _DEAD or age < retry_after:
            return True
    try:
        charge = yield from call.post(Charge, "/v1/charges", request, _key(found, request))
    except Refused as refusal:
        if refusal.code == "reference_in_use":
            return not (yield from _make_way(call, request, refusal))
        # A reused key means that the same press got there first, with another description or the like.
        if refusal.code in ("reference_refunded", "idempotency_key_reused"):
            return True
        raise
    yield from settled(call, charge)
    return True


def _same_attempt(found: Order, request: dict[str, Any]) -> Charge | None:
    same = (each for each in found.attempts if all(getattr(each, name) == request.get(name) for name in _TERMS))
    return max(same, key=lambda charge: charge.attempt or 0, default=None)


def _key(found: Order, request: dict[str, Any]) -> str:
    """The same for all who ask the same of an order in the same state, so nobody has to store it.

    Any event moves the version on, so a key never stands in the way of a later attempt. Keys stay in the log for ever,
    so this one leaves out `email`, which may have to be erased.
    """
    parts = [found.reference, found.version, *(request.get(name) for name in _TERMS)]
    return f"pay-{sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:40]}"


def _make_way(call: Call, request: dict[str, Any], refusal: Refused) -> Steps[bool]:
    """Waits for the charge that holds the reference, and says whether it has died.

    A customer who is here replaces their own challenge. A billing job must not, as they may be in the middle of it.
    """
    live = yield from call.get(Charge, f"/v1/charges/{refusal.problem['charge']}")
    live = yield from settled(call, live)
    stated = request.get("customer_present")
    is_present = _is_token(request["payment_method"]) if stated is None else stated
    is_theirs = live.attempt and "customer" not in refusal.problem["differs"]
    if live.status == "requires_action" and is_present and is_theirs:
        try:
            live = yield from cancel(call, live.id)
        except Refused as too_late:
            if too_late.code != "charge_not_cancelable":
                raise
            live = yield from call.get(Charge, f"/v1/charges/{live.id}")
    return live.status in _DEAD


def _settled_order(call: Call, reference: str, customer: str) -> Steps[Order]:
    while True:
        found = yield from order(call, reference, customer=customer)
        charge = deciding_charge(found)
        if charge is None or charge.status != "pending" or not call.seconds_left:
            return found
        yield from settled(call, charge)


def _is_token(payment_method: str) -> bool:
    """A confirmation token comes from a browser, and can be used once."""
    return payment_method.startswith("ctoken_")
