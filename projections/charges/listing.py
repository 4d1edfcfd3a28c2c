"""Pages of charges, newest first."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, select, union

from ledger.domain import ids
from ledger.domain.payment import ChargeStatus
from ledger.payments.views import ChargeView, charge_view
from ledger.store.database import AnyRow
from projections.charges.names import as_stored
from projections.charges.search import Term
from projections.charges.table import charges
from projections.engine.paging import page_query, read_page
from projections.engine.reader import Page, Snapshot


@dataclass(frozen=True, slots=True)
class ChargeFilter:
    reference: str | None = None
    customer: str | None = None
    status: ChargeStatus | None = None
    start: datetime | None = None
    end: datetime | None = None


async def conditions(snapshot: Snapshot, wanted: ChargeFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if wanted.reference is not None:
        payments = await snapshot.payments(map(ids.payment_stream, await as_stored(snapshot, wanted.reference)))
        found.append(charges.c.id.in_([charge.id for payment in payments.values() for charge in payment.charges]))
    if wanted.customer is not None:
        found.append(of_customer(await as_stored(snapshot, wanted.customer)))
    if wanted.status is not None:
        found.append(charges.c.status == wanted.status)
    if wanted.start is not None:
        found.append(charges.c.created_at >= wanted.start)
    if wanted.end is not None:
        found.append(charges.c.created_at < wanted.end)
    return found


def of_customer(names: Collection[str]) -> ColumnElement[bool]:
    """An imported charge knows its customer only by the provider's id."""
    return charges.c.customer.in_(names) | charges.c.provider_customer.in_(names)


async def list_charges(
    snapshot: Snapshot,
    where: Iterable[ColumnElement[bool]],
    limit: int,
    cursor: str | None = None,
    terms: Sequence[Term] = (),
) -> Page[ChargeView]:
    # The term that can be read in most ways is the one that no single index could serve.
    widest = max(terms, key=lambda term: len(term.ways), default=None)
    where = [*where, *(term.condition for term in terms if term is not widest or not term.ways)]
    rows, next_cursor = await page_of_rows(snapshot, where, limit, cursor, widest.ways if widest else ())
    data = await views_of(snapshot, rows)
    return Page[ChargeView](data=data, next_cursor=next_cursor, position=snapshot.position, stale=snapshot.stale)


async def longest_pending(snapshot: Snapshot, limit: int) -> list[ChargeView]:
    since = charges.c.pending_since
    query = select(charges.c.id, charges.c.stream).where(since.is_not(None)).order_by(since).limit(limit)
    return await views_of(snapshot, await snapshot.rows(query))


async def count_pending(snapshot: Snapshot) -> int:
    return await snapshot.connection.scalar(select(func.count()).where(charges.c.pending_since.is_not(None))) or 0


async def page_of_rows(
    snapshot: Snapshot,
    where: Iterable[ColumnElement[bool]],
    limit: int,
    cursor: str | None,
    any_of: Sequence[ColumnElement[bool]] = (),
) -> tuple[Sequence[AnyRow], str | None]:
    """Each of `any_of` is asked for a page of its own, in its own index's order, and the pages are merged."""
    query = select(charges.c.id, charges.c.stream, charges.c.created_at).where(*where)
    order = (charges.c.created_at, charges.c.id)
    if not any_of:
        return await read_page(snapshot.rows, query, order, limit, cursor)
    merged = union(*(page_query(query.where(way), order, limit, cursor) for way in any_of)).subquery()
    return await read_page(snapshot.rows, select(merged), (merged.c.created_at, merged.c.id), limit, None)


async def views_of(snapshot: Snapshot, rows: Sequence[AnyRow]) -> list[ChargeView]:
    """Each row has a charge's `id` and `stream`."""
    payments = await snapshot.payments(row.stream for row in rows)
    return [charge_view(payments[row.stream], payments[row.stream].charge(row.id), snapshot.mode) for row in rows]
