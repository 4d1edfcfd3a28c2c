"""Lists of charges, and customers."""

from api.http.routing import Call, Cursor, End, Limit, Routes, Start
from ledger.domain.access import Permission
from ledger.domain.payment import ChargeStatus
from ledger.service.requests import Name
from ledger.service.views import ChargeView
from projections.charges import listing
from projections.customers import CustomerView, read_customer
from projections.reader import DEFAULT_LIMIT, Page

routes = Routes("Charges")
router = routes.router


@routes.query("/v1/charges", Permission.READ_CHARGES)
async def list_charges(
    call: Call,
    reference: Name | None = None,
    customer: Name | None = None,
    status: ChargeStatus | None = None,
    start: Start = None,
    end: End = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Page[ChargeView]:
    """Newest first."""
    async with call.services.reader.snapshot() as snapshot:
        where = await listing.conditions(snapshot, listing.ChargeFilter(reference, customer, status, start, end))
        return await listing.list_charges(snapshot, where, limit, cursor)


@routes.query("/v1/customers/{customer_id:path}", Permission.READ_ALL)
async def get_customer(call: Call, customer_id: str) -> CustomerView:
    """What a customer has been charged and refunded, in each currency."""
    async with call.services.reader.snapshot() as snapshot:
        return await read_customer(snapshot, customer_id)
