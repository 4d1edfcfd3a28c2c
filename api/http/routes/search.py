"""Lists of charges, and customers."""

from typing import Annotated

from fastapi import Query

from api.http.guards import Call, Routes
from api.http.parameters import Cursor, End, Limit, Start
from api.workflows.search import find_charges
from ledger.access.rules import Permission
from ledger.domain.payment import ChargeStatus
from ledger.payments.views import ChargeView
from ledger.service.requests import Name
from projections.charges.customers import CustomerView, read_customer
from projections.charges.listing import ChargeFilter
from projections.charges.search import MAX_CHARACTERS
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Charges")

Words = Annotated[
    str,
    Query(
        max_length=MAX_CHARACTERS,
        description="Any of: an email address, a reference, a customer, an id, a card's last four digits, "
        "an amount in major units (`19.99`), a date in the ledger's time zone. All must match.",
    ),
]


@routes.query("/v1/charges", Permission.READ_CHARGES)
async def list_charges(
    call: Call,
    q: Words = "",
    reference: Name | None = None,
    customer: Name | None = None,
    status: ChargeStatus | None = None,
    start: Start = None,
    end: End = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Page[ChargeView]:
    """Newest first."""
    wanted = ChargeFilter(reference, customer, status, start, end)
    async with call.services.reader.snapshot() as snapshot:
        page, _ = await find_charges(call.services, snapshot, q, wanted, limit, cursor)
        return page


@routes.query("/v1/customers/{customer_id:path}", Permission.READ_ALL)
async def get_customer(call: Call, customer_id: str) -> CustomerView:
    """What a customer has been charged and refunded, in each currency."""
    async with call.services.reader.snapshot() as snapshot:
        return await read_customer(snapshot, customer_id)
