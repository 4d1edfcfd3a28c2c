"""Small queries on the charges table."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, func, select

from ledger.payments.views import ChargeView, charge_view
from ledger.store.database import AnyRow
from projections.charges.table import charges
from projections.engine.paging import read_page
from projections.engine.reader import Snapshot


def of_customer(names: Collection[str]) -> ColumnElement[bool]:
    """An imported charge knows its customer only by the provider's id."""
    return charges.c.customer.in_(names) | charges.c.provider_customer.in_(names)


async def known_currencies(snapshot: Snapshot) -> list[str]:
    """It steps through the index from each currency to the next."""
    least = select(func.min(charges.c.currency).label("code"))
    found = least.cte(recursive=True)
    following = least.where(charges.c.currency > found.c.code).scalar_subquery()
    found = found.union_all(select(following).where(found.c.code.is_not(None)))
    return [code for (code,) in await snapshot.rows(select(found.c.code)) if code]


async def longest_pending(snapshot: Snapshot, limit: int) -> list[ChargeView]:
    since = charges.c.pending_since
    query = select(charges.c.id, charges.c.stream).where(since.is_not(None)).order_by(since).limit(limit)
    return await views_of(snapshot, await snapshot.rows(query))


async def count_pending(snapshot: Snapshot) -> int:
    return await snapshot.connection.scalar(select(func.count()).where(charges.c.pending_since.is_not(None))) or 0


async def page_of_rows(
    snapshot: Snapshot, where: Iterable[ColumnElement[bool]], limit: int, cursor: str | None
) -> tuple[Sequence[AnyRow], str | None]:
    query = select(charges.c.id, charges.c.stream, charges.c.created_at).where(*where)
    return await read_page(snapshot.rows, query, (charges.c.created_at, charges.c.id), limit, cursor)


async def views_of(snapshot: Snapshot, rows: Sequence[AnyRow]) -> list[ChargeView]:
    """Each row has a charge's `id` and `stream`."""
    payments = await snapshot.payments(row.stream for row in rows)
    return [charge_view(payments[row.stream], payments[row.stream].charge(row.id), snapshot.mode) for row in rows]
