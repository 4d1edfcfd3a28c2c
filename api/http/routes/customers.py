"""Customers."""

from api.http.guards import Call, Routes
from api.workflows.customer_exports import CustomerExport, NewCustomerExport, export_customer
from ledger.access.rules import Permission
from ledger.domain.refusals import Code
from ledger.service.runner import Answer
from projections.charges.customers import CustomerView, read_customer

routes = Routes("Charges")


@routes.query("/v1/customers/{customer_id:text}", Permission.READ_ALL)
async def get_customer(call: Call, customer_id: str) -> CustomerView:
    """What a customer has been charged and refunded, in each currency."""
    async with call.services.reader.snapshot() as snapshot:
        return await read_customer(snapshot, customer_id)


@routes.command(
    "/v1/customer-exports",
    Permission.EXPORT_CUSTOMER,
    CustomerExport,
    {200: "All that is held on the person."},
    (Code.NOT_FOUND, Code.SEVERAL_PEOPLE, Code.REPORTS_BEHIND),
    needs_key=False,
)
async def create_customer_export(call: Call, body: NewCustomerExport) -> Answer:
    """One person's data, for an access request. It changes nothing, and is a POST to keep addresses out of URLs."""
    return Answer.of(200, await export_customer(call.services.log, call.services.reader, body))
