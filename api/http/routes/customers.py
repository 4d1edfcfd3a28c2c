"""Customers."""

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from projections.charges.customers import CustomerView, read_customer

routes = Routes("Charges")


@routes.query("/v1/customers/{customer_id:path}", Permission.READ_ALL)
async def get_customer(call: Call, customer_id: str) -> CustomerView:
    """What a customer has been charged and refunded, in each currency."""
    async with call.services.reader.snapshot() as snapshot:
        return await read_customer(snapshot, customer_id)
