"""Lists of charges: the search, and one customer's."""

from typing import get_args

from fastapi import Response

from api.console.guards import CanRead, console_router, search_by_form
from api.console.rendering import render
from api.console.request import PAGE_SIZE, ConsoleRequest, link, redirect, redirect_to
from api.workflows.lists import choose
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain.payment import ChargeStatus
from ledger.domain.provider_records import entry_stream
from projections.charges.customers import read_customer
from projections.lists.kinds import CHARGES
from projections.lists.pages import read_list
from projections.lists.selection import ListFilter

router = console_router()
router.post("/charges")(search_by_form)


@router.get("/charges")
async def search(console: CanRead) -> Response:
    status = console.choice("status", get_args(ChargeStatus))
    query, cursor = console.given.get("q", ""), console.text("cursor")
    wanted = ListFilter(q=query or None, status=status, start=console.time("from"), end=console.time("to"))
    async with console.services.reader.snapshot() as snapshot:
        selection = await choose(console.services, snapshot, CHARGES, wanted)
        found, _ = await read_list(snapshot, selection, PAGE_SIZE, cursor)
    terms = selection.terms
    is_named = any(term.meanings in (("id",), ("reference",)) for term in terms)
    if is_named and len(found.data) == 1 and not cursor:
        return redirect(f"/charges/{found.data[0].id}")
    if not found.data and (elsewhere := await _page_of(console)):
        return redirect_to(elsewhere)
    return await render(console, "charges.html", found=found, terms=terms, wanted=wanted)


async def _page_of(console: ConsoleRequest) -> str | None:
    """For an id that is no charge's: a cleanup's, or that of one of the provider's balance entries."""
    name, store = console.text("q") or "", console.services.store
    if await store.read_stream(CLEANUP_PREFIX + name):
        return link(f"/cleanups/{name}")
    return link("/log", about=name) if await store.read_stream(entry_stream(name)) else None


@router.get("/customer")
async def customer(console: CanRead) -> Response:
    """The id is in the query because it is the shop's own text, and a path cannot hold `..`."""
    customer_id = console.given.get("id", "")
    async with console.services.reader.snapshot() as snapshot:
        summary = await read_customer(snapshot, customer_id)
        selection = await choose(console.services, snapshot, CHARGES, ListFilter(customer=customer_id))
        found, _ = await read_list(snapshot, selection, PAGE_SIZE, console.text("cursor"))
    return await render(console, "customer.html", customer=summary, found=found)
