"""Lists of charges: the search, and one customer's."""

from typing import get_args

from api.console.guards import Pages
from api.console.request import PAGE_SIZE, ConsolePage, ConsoleRequest, link
from api.workflows.search import find_charges
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain.payment import ChargeStatus
from ledger.domain.provider_records import entry_stream
from projections.charges.customers import read_customer
from projections.charges.listing import ChargeFilter

pages = Pages()
pages.search_form("/charges")


@pages.page("/charges")
async def search(visit: ConsoleRequest) -> ConsolePage | str:
    status = visit.choice("status", get_args(ChargeStatus))
    wanted = ChargeFilter(status=status, start=visit.time("from"), end=visit.time("to"))
    query, cursor = visit.given.get("q", ""), visit.text("cursor")
    async with visit.services.reader.snapshot() as snapshot:
        found, terms = await find_charges(visit.services, snapshot, query, wanted, PAGE_SIZE, cursor)
    is_named = any(term.meanings in (("id",), ("reference",)) for term in terms)
    if is_named and len(found.data) == 1 and not cursor:
        return link(f"/charges/{found.data[0].id}")
    if not found.data and (elsewhere := await _page_of(visit)):
        return elsewhere
    return ConsolePage("charges.html", found=found, terms=terms, wanted=wanted)


async def _page_of(visit: ConsoleRequest) -> str | None:
    """For an id that is no charge's: a cleanup's, or that of one of the provider's balance entries."""
    name, store = visit.text("q") or "", visit.services.store
    if await store.read_stream(CLEANUP_PREFIX + name):
        return link(f"/cleanups/{name}")
    return link("/log", about=name) if await store.read_stream(entry_stream(name)) else None


@pages.page("/customer")
async def customer(visit: ConsoleRequest) -> ConsolePage:
    """The id is in the query because it is the shop's own text, and a path cannot hold `..`."""
    customer_id = visit.given.get("id", "")
    async with visit.services.reader.snapshot() as snapshot:
        summary = await read_customer(snapshot, customer_id)
        wanted = ChargeFilter(customer=customer_id)
        found, _ = await find_charges(visit.services, snapshot, "", wanted, PAGE_SIZE, visit.text("cursor"))
    return ConsolePage("customer.html", customer=summary, found=found)
