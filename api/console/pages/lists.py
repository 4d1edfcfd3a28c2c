"""The lists of orders, charges, refunds and disputes, the search, and one customer's charges."""

from typing import Any

from fastapi import Response

from api.console.guards import CanRead, console_router, search_by_form
from api.console.rendering import render
from api.console.request import PAGE_SIZE, ConsoleRequest, link, redirect, redirect_to
from api.presenting.display import parse_bound, parse_currency
from api.presenting.list_files import file_response
from api.workflows.lists import choose, list_in_full, list_page, require_caught_up
from ledger.access.rules import Permission
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain.provider_records import entry_stream
from projections.charges.customers import read_customer
from projections.lists.kinds import CHARGES, DISPUTES, ORDERS, REFUNDS, ListKind
from projections.lists.pages import read_list
from projections.lists.selection import ListFilter

router = console_router()
for _kind in (ORDERS, CHARGES, REFUNDS, DISPUTES):
    router.post(f"/{_kind.name}")(search_by_form)


@router.get("/orders")
async def orders(console: CanRead) -> Response:
    return await _show(console, ORDERS)


@router.get("/charges")
async def charges(console: CanRead) -> Response:
    return await _show(console, CHARGES, console.given.get("q") or None)


@router.get("/refunds")
async def refunds(console: CanRead) -> Response:
    return await _show(console, REFUNDS)


@router.get("/disputes")
async def disputes(console: CanRead) -> Response:
    return await _show(console, DISPUTES)


@router.get("/customer")
async def customer(console: CanRead) -> Response:
    """The id is in the query because it is the shop's own text, and a path cannot hold `..`."""
    customer_id = console.given.get("id", "")
    async with console.services.reader.snapshot() as snapshot:
        summary = await read_customer(snapshot, customer_id)
        selection = await choose(console.services, snapshot, CHARGES, ListFilter(customer=customer_id))
        found = (await read_list(snapshot, selection, PAGE_SIZE, console.text("cursor"))).page
    return await render(console, "customer.html", customer=summary, found=found)


async def _show(console: ConsoleRequest, kind: ListKind[Any], query: str | None = None) -> Response:
    services, cursor, wanted = console.services, console.text("cursor"), _wanted(console, kind, query)
    await require_caught_up(services, kind, wanted)
    if console.choice("format", ["csv"]):
        whole = await list_in_full(services, kind, wanted)
        return file_response(services, whole, "csv", console.key.may(Permission.READ_ALL), for_excel=True)
    # Summing every charge of a large ledger takes a while, so that waits to be asked for.
    with_totals = bool(wanted.prefix or console.text("totals")) or kind in (REFUNDS, DISPUTES)
    found, entries, selection = await list_page(services, kind, wanted, PAGE_SIZE, cursor, with_totals)
    is_named = any(term.meanings in (("id",), ("reference",)) for term in selection.terms)
    if is_named and len(found.data) == 1 and not cursor:
        return redirect(f"/charges/{found.data[0].id}")
    if query and not found.data and (elsewhere := await _page_of(console)):
        return redirect_to(elsewhere)
    return await render(
        console,
        f"lists/{kind.name}.html",
        selection=selection,
        found=found,
        rows=list(zip(found.data, (entry.charge for entry in entries), strict=True)),
        is_filtered=wanted != ListFilter(by=wanted.by),
    )


def _wanted(console: ConsoleRequest, kind: ListKind[Any], query: str | None) -> ListFilter:
    currency = parse_currency("currency", console.text("currency"))
    return ListFilter(
        q=query,
        status=console.choice(kind.status_name, kind.statuses),
        prefix=console.text("prefix"),
        customer=console.text("customer"),
        currency=currency,
        min_amount=parse_bound("min_amount", console.text("min_amount"), currency),
        max_amount=parse_bound("max_amount", console.text("max_amount"), currency),
        start=console.time("from"),
        end=console.time("to"),
        by="updated_at" if console.choice("by", ["updated_at"]) else "created_at",
    )


async def _page_of(console: ConsoleRequest) -> str | None:
    """For an id that is no charge's: a cleanup's, or that of one of the provider's balance entries."""
    name, store = console.text("q") or "", console.services.store
    if await store.read_stream(CLEANUP_PREFIX + name):
        return link(f"/cleanups/{name}")
    return link("/log", about=name) if await store.read_stream(entry_stream(name)) else None
