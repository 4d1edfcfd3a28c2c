"""Charges and refunds."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import Field

from api.http.guards import Call, Routes
from api.http.parameters import AsOf, AtPosition, WaitSeconds
from api.http.waiting import poll
from api.wiring import Services
from ledger.access.rules import Permission
from ledger.domain.payment import Payment
from ledger.domain.refusals import Code, Refusal, not_found
from ledger.payments.requests import Cancel, Capture, NewCharge, NewRefund
from ledger.payments.views import ChargeView, RefundView, charge_view, refund_view
from ledger.providers.interface import Unknown
from ledger.service.requests import Empty
from ledger.service.runner import Answer
from ledger.service.views import View
from projections.charges.past import charge_at
from projections.engine.cuts import resolve_cut

routes = Routes("Charges")

Shown = TypeVar("Shown")

CHARGE_REFUSALS = (
    Code.AMOUNT_NOT_SUPPORTED,
    Code.REFERENCE_IN_USE,
    Code.REFERENCE_REFUNDED,
    Code.DO_NOT_RETRY,
)
_REFUND_REFUSALS = (
    Code.AMOUNT_NOT_SUPPORTED,
    Code.REFUND_REFERENCE_IN_USE,
    Code.REFUND_EXCEEDS_CHARGE,
    Code.CHARGE_NOT_REFUNDABLE,
    Code.CHARGE_DISPUTED,
    Code.CHARGE_CHANGED,
    Code.CHARGE_KEPT,
)


class PastChargeView(ChargeView):
    position: int = Field(description="The position that the cut stands for.")


class CustomerAction(View):
    client_secret: str | None = Field(description="For `stripe.handleNextAction`. Show it only to the customer.")
    next_action: dict[str, Any] | None


@routes.command(
    "/v1/charges",
    Permission.CHARGE,
    ChargeView,
    {202: "A new charge, on its way.", 200: "The reference already has this very charge."},
    CHARGE_REFUSALS,
)
async def create_charge(call: Call, body: NewCharge) -> Answer:
    """Charges a reference once. The outcome is read at `Location`."""
    return await call.services.payments.charge(call.caller, body)


@routes.query("/v1/charges/{charge_id}", Permission.READ_CHARGES)
async def get_charge(
    call: Call, charge_id: str, wait: WaitSeconds = 0, at_position: AtPosition = None, as_of: AsOf = None
) -> PastChargeView | ChargeView:
    """Always current. With `wait`, the answer is held until nothing in it is `pending`.

    Here and elsewhere, `charge_id` is ours or the provider's (`pi_...`, `ch_...`).
    """
    payment, found = await call.services.payments.find_charge(charge_id)
    cut = await resolve_cut(call.services.store, at_position, as_of)
    if cut is None:
        return await _once_settled(
            call.services,
            payment,
            lambda p: charge_view(p, p.charge(found.id), call.services.mode),
            lambda v: v.is_settled,
            wait,
        )
    payment, charge = charge_at(await call.services.store.read_stream(payment.stream), found.id, cut)
    return PastChargeView(**dict(charge_view(payment, charge, call.services.mode)), position=cut)


@routes.command(
    "/v1/charges/{charge_id}/refunds",
    Permission.REFUND,
    RefundView,
    {202: "A new refund, on its way.", 200: "The reference already has this very refund."},
    _REFUND_REFUSALS,
)
async def create_refund(call: Call, charge_id: str, body: NewRefund) -> Answer:
    """Refunds part or all of what is left. Refunds under way count against it."""
    return await call.services.payments.refund(call.caller, charge_id, body)


@routes.query("/v1/refunds/{refund_id}", Permission.READ_CHARGES)
async def get_refund(call: Call, refund_id: str, wait: WaitSeconds = 0) -> RefundView:
    """Always current. With `wait`, the answer is held while the refund is `pending`."""

    def view(payment: Payment) -> RefundView:
        charge = payment.find(refund_id)
        if not charge or not (refund := charge.find_refund(refund_id)):
            raise not_found("refund")
        return refund_view(charge, refund)

    payment, _ = await call.services.log.find(refund_id, "refund")
    return await _once_settled(call.services, payment, view, lambda refund: refund.status != "pending", wait)


@routes.command(
    "/v1/charges/{charge_id}/capture",
    Permission.CHARGE,
    ChargeView,
    {202: "The capture is on its way."},
    (Code.AMOUNT_NOT_SUPPORTED, Code.CHARGE_NOT_CAPTURABLE),
)
async def capture_charge(call: Call, charge_id: str, body: Capture) -> Answer:
    """Takes all or part of a hold, once."""
    return await call.services.payments.capture(call.caller, charge_id, body)


@routes.command(
    "/v1/charges/{charge_id}/cancel",
    Permission.REFUND,
    ChargeView,
    {202: "The charge is cancelled, or the provider is being asked to."},
    (Code.CHARGE_NOT_CANCELABLE,),
)
async def cancel_charge(call: Call, charge_id: str, body: Cancel) -> Answer:
    """A confirmation that is already on its way may still win, so read the outcome."""
    return await call.services.payments.cancel(call.caller, charge_id, body)


@routes.command("/v1/charges/{charge_id}/refresh", Permission.REFUND, ChargeView, {202: "A look is on its way."})
async def refresh_charge(call: Call, charge_id: str, body: Empty) -> Answer:
    """Looks at the provider now, as when the browser is back from 3-D Secure."""
    return await call.services.payments.refresh(call.caller, charge_id)


@routes.query("/v1/charges/{charge_id}/action", Permission.CHARGE, (Code.NO_ACTION_REQUIRED, Code.PROVIDER_UNAVAILABLE))
async def get_customer_action(call: Call, charge_id: str) -> CustomerAction:
    """What the browser needs for 3-D Secure. It is read from the provider, and never stored."""
    _, charge = await call.services.payments.find_charge(charge_id)
    action = None
    if charge.status == "requires_action":
        provider = await call.services.provider()
        action = await provider.customer_action(charge, call.services.settings.provider_timeout)
    if isinstance(action, Unknown):
        raise Refusal(Code.PROVIDER_UNAVAILABLE, "Ask again in a moment.")
    if action is None:
        raise Refusal(Code.NO_ACTION_REQUIRED, "Refresh the charge, and read its status.")
    return CustomerAction(**action)


async def _once_settled(
    services: Services,
    payment: Payment,
    view: Callable[[Payment], Shown],
    is_settled: Callable[[Shown], bool],
    seconds: float,
) -> Shown:
    async def read() -> Shown:
        return view(await services.log.load(payment.stream))

    if is_settled(shown := view(payment)) or not seconds:
        return shown
    with services.tail.stream_subscription(payment.stream) as grown:
        return await poll(read, is_settled, grown, seconds)
