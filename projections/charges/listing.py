"""Pages of charges, newest first."""

import base64
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal, select, tuple_, union

from ledger.domain import ids
from ledger.domain.payment import ChargeStatus
from ledger.domain.refusals import invalid
from ledger.domain.text import is_storable
from ledger.payments.views import ChargeView, charge_view
from ledger.store.database import AnyRow
from projections.charges.names import as_stored
from projections.charges.search import Term
from projections.charges.table import charges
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
    if cursor:
        query = query.where(tuple_(charges.c.created_at, charges.c.id) < tuple_(*map(literal, decode_cursor(cursor))))
    if any_of:
        query = select(union(*(_newest(query.where(way), limit + 1) for way in any_of)).subquery())
    rows = await snapshot.rows(_newest(query, limit + 1))
    last = rows[limit - 1] if len(rows) > limit else None
    return rows[:limit], encode_cursor(last.created_at, last.id) if last else None


def _newest(query: Select[*tuple[Any, ...]], limit: int) -> Select[*tuple[Any, ...]]:
    return query.order_by(query.selected_columns.created_at.desc(), query.selected_columns.id.desc()).limit(limit)


async def views_of(snapshot: Snapshot, rows: Sequence[AnyRow]) -> list[ChargeView]:
    """Each row has a charge's `id` and `stream`."""
    payments = await snapshot.payments(row.stream for row in rows)
    return [charge_view(payments[row.stream], payments[row.stream].charge(row.id), snapshot.mode) for row in rows]


def encode_cursor(moment: datetime, tie_breaker: str) -> str:
    return base64.urlsafe_b64encode(f"{moment.isoformat()} {tie_breaker}".encode()).decode()


def decode_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        moment, tie_breaker = base64.urlsafe_b64decode(cursor).decode().split(" ")
        if is_storable(tie_breaker):
            return datetime.fromisoformat(moment), tie_breaker
    except ValueError:
        pass
    raise invalid("cursor", "must be the `next_cursor` of an earlier page")
