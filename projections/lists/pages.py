"""A list a page at a time, and its totals."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from pydantic import Field
from sqlalchemy import case, func, select, union

from ledger.service.views import View
from ledger.store.database import AnyRow
from projections.engine import reader
from projections.engine.paging import cut_page, decode_cursor, encode_cursor, page_query
from projections.engine.reader import Item, Snapshot
from projections.lists.kinds import Entry, Shown
from projections.lists.selection import Selection, hash_at, require_same_log

# Under a rare filter they read far past the page's end, each to fill its own buffer.
_NO_PARALLEL_WORKERS = select(func.set_config("max_parallel_workers_per_gather", "0", True))


class ListTotal(View):
    currency: str
    count: int
    amount: int = Field(description="The sum of `amount`, whatever the status.")


# The name is that of the schemas in OpenAPI, such as `Page_ChargeView_`.
class Page(reader.Page[Item], Generic[Item]):
    hash: str = Field(description="That of the event at `position`. Send the two as `after_hash` and `changed_since`.")
    removed: list[str] = Field(description="With `changed_since`: refunds or disputes that turned out to be none.")
    count: int | None = Field(description="Of the whole list, with `totals=true`.")
    totals: list[ListTotal] | None = Field(description="Of the whole list, with `totals=true`.")


class ListResult(NamedTuple, Generic[Shown]):
    page: Page[Shown]
    entries: list[Entry]  # what each of the page's `data` was made from
    selection: Selection[Shown]


async def read_list(
    snapshot: Snapshot, selection: Selection[Shown], limit: int, cursor: str | None = None, with_totals: bool = False
) -> ListResult[Shown]:
    is_copy, position = selection.wanted.changed_since is not None, snapshot.position
    found = await _rows(snapshot, selection, limit, await _checked(snapshot, cursor) if is_copy and cursor else cursor)
    rows, next_cursor = cut_page(found, limit, lambda row: row[:2])
    if is_copy and next_cursor:
        next_cursor = encode_cursor([*rows[-1][:2], await hash_at(snapshot, rows[-1].position)])
        # Whoever stops here and keeps `position` must still miss nothing.
        position = found[limit].position - 1
    payments = await snapshot.payments(row.stream for row in rows if not row.removed)
    entries = [
        Entry(row.key, payments[row.stream], payments[row.stream].charge(row.charge_id))
        for row in rows
        if not row.removed
    ]
    totals = await _totals(snapshot, selection) if with_totals else None
    page = Page[Shown](
        data=[selection.kind.view(entry, snapshot.mode) for entry in entries],
        next_cursor=next_cursor,
        position=position,
        stale=snapshot.stale,
        hash=await hash_at(snapshot, position),
        removed=[row.key for row in rows if row.removed],
        count=None if totals is None else sum(total.count for total in totals),
        totals=totals,
    )
    return ListResult(page, entries, selection)


async def _totals(snapshot: Snapshot, selection: Selection[Any]) -> list[ListTotal]:
    currency = selection.kind.table.c.currency
    amount = case(*((holds_it, column) for column, holds_it in selection.kind.amounts))
    query = select(currency, func.count(), func.sum(amount)).where(selection.condition, ~selection.is_removed)
    rows = await snapshot.rows(query.group_by(currency).order_by(currency))
    return [ListTotal(currency=code, count=count, amount=total) for code, count, total in rows]


async def _checked(snapshot: Snapshot, cursor: str) -> str:
    """A cursor among changes holds a hash too, since a restore between two pages may undo what the first gave."""
    position, key, seen_hash = decode_cursor(cursor, int, str, str)
    await require_same_log(snapshot, position, seen_hash)
    return encode_cursor([position, key])


async def _rows(snapshot: Snapshot, selection: Selection[Any], limit: int, cursor: str | None) -> Sequence[AnyRow]:
    """Each way is asked for a page of its own, in its own index's order, and the pages are merged."""
    await snapshot.rows(_NO_PARALLEL_WORKERS)
    descending = selection.descending
    pages = [
        page_query(selection.columns(*order).where(*selection.where, way), order, limit, cursor, descending)
        for order, way in selection.ways
    ]
    if len(pages) == 1:
        return await snapshot.rows(pages[0])
    merged = union(*pages).subquery()
    return await snapshot.rows(page_query(select(merged), list(merged.c)[:2], limit, None, descending))
