"""Orders, by their references."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Header

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import stored_name
from ledger.payments.names import stored_reference
from ledger.payments.views import ChargeView, ReferenceView, reference_view
from ledger.service.requests import Name

routes = Routes("Charges")

# A header, since proxies log URLs.
OwnCustomer = Annotated[
    str,
    Header(
        alias="Onceledger-Customer",
        description="Your id for the customer, percent-encoded. One that holds an address is kept as a digest, and "
        "with this the answer has your id in place of its digest.",
    ),
]


@routes.query("/v1/references/{reference:text}", Permission.READ_CHARGES, [Code.CATCHING_UP])
async def get_reference(call: Call, reference: Name, customer: OwnCustomer = "") -> ReferenceView:
    """The order as a whole, always current. Compare its amount, currency and customer with yours before you fulfil."""
    hold = await call.services.store.holds.read()
    payment = await call.services.log.load(ids.payment_stream(await stored_reference(call.services.store, reference)))
    order = reference_view(payment, reference, call.services.mode)
    if hold and order.state == "unpaid":
        detail = "The ledger has yet to learn whether it has forgotten a payment for this order. Ask again shortly."
        raise Refusal(Code.CATCHING_UP, detail)
    customer = unquote(customer)
    stored = stored_name(call.services.log.ledger_id, customer)
    views: list[ReferenceView | ChargeView] = [order, *order.attempts]
    for view in views:
        if view.customer == stored:
            view.customer = customer
    return order
