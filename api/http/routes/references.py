"""Orders, by their references."""

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal
from ledger.payments.names import stored_reference
from ledger.payments.views import ReferenceView, reference_view
from ledger.service.requests import Name

routes = Routes("Charges")


@routes.query("/v1/references/{reference:path}", Permission.READ_CHARGES, [Code.CATCHING_UP])
async def get_reference(call: Call, reference: Name) -> ReferenceView:
    """The order as a whole, always current. Compare its amount, currency and customer with yours before you fulfil."""
    hold = await call.services.store.holds.read()
    payment = await call.services.log.load(ids.payment_stream(await stored_reference(call.services.store, reference)))
    order = reference_view(payment, reference, call.services.mode)
    if hold and order.state == "unpaid":
        detail = "The ledger has yet to learn whether it has forgotten a payment for this order. Ask again shortly."
        raise Refusal(Code.CATCHING_UP, detail)
    return order
