"""One person's data."""

from api.http.guards import Call, Routes
from api.workflows.customer_exports import CustomerExport, NewCustomerExport, export_customer
from ledger.access.rules import Permission
from ledger.domain.refusals import Code
from ledger.service.runner import Answer

routes = Routes("Access requests")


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
