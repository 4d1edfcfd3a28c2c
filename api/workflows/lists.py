"""Reading a list, whichever door asks."""

from typing import Any

from api.wiring import Services
from ledger.domain.hold import Hold
from ledger.domain.refusals import Code, Refusal
from projections.charges.search import read_query
from projections.engine.reader import Snapshot
from projections.lists.kinds import ORDERS, ListKind, Shown
from projections.lists.pages import ListResult, read_list
from projections.lists.selection import ListFilter, Selection, select_rows
from projections.lists.whole import WholeList, read_whole

_WHOLE_LIST_SECONDS = 600

NOT_CAUGHT_UP = "The ledger has yet to learn whether it has forgotten payments for these orders. Ask again shortly."


async def hold_over(services: Services, kind: ListKind[Any], wanted: ListFilter) -> Hold | None:
    """The hold, if there is one and this list could call an order unpaid whose payment was forgotten."""
    return await services.store.holds.read() if kind is ORDERS and wanted.status in (None, "unpaid") else None


async def require_caught_up(services: Services, kind: ListKind[Any], wanted: ListFilter) -> None:
    if await hold_over(services, kind, wanted):
        raise Refusal(Code.CATCHING_UP, NOT_CAUGHT_UP)


async def choose(services: Services, snapshot: Snapshot, kind: ListKind[Shown], wanted: ListFilter) -> Selection[Shown]:
    """A search is read in the ledger's own time zone."""
    zone, log = services.settings.timezone, services.log
    today = log.now().astimezone(zone).date()
    terms = await read_query(snapshot, wanted.q, zone, today, log.email_digest) if wanted.q else []
    return await select_rows(snapshot, kind, wanted, terms)


async def list_page(
    services: Services, kind: ListKind[Shown], wanted: ListFilter, limit: int, cursor: str | None, with_totals: bool
) -> ListResult[Shown]:
    async with services.reader.snapshot() as snapshot:
        listed = await read_list(snapshot, await choose(services, snapshot, kind, wanted), limit, cursor, with_totals)
    await services.reader.dated(listed.page)
    return listed


async def list_in_full(services: Services, kind: ListKind[Shown], wanted: ListFilter) -> WholeList[Shown]:
    async with services.reader.snapshot(_WHOLE_LIST_SECONDS) as snapshot:
        if snapshot.stale:  # a file has no place to say so
            raise Refusal(Code.REPORTS_BEHIND, "The file would lack the latest changes. Ask again shortly.")
        return await read_whole(snapshot, await choose(services, snapshot, kind, wanted))
