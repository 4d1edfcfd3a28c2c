"""What the ledger holds for a period, a page at a time, for a reconciliation to seek at the provider."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, case, func, select

from ledger.reconciling.corrections import DatedPosting, ReportedPosting
from ledger.store.database import AnyRow
from projections.books.sums import sum_postings
from projections.books.tables import postings
from projections.charges.table import charges
from projections.engine.paging import read_page
from projections.engine.reader import Reader

_PAGE = 1000
_c, _p = charges.c, postings.c


class LedgerSide:
    """Postings count only up to `position`, so that their pages and their sums agree while charges flow."""

    def __init__(self, reader: Reader, position: int) -> None:
        self._reader = reader
        self.position = position

    async def live_charges(self, start: datetime, end: datetime) -> AsyncIterator[list[str]]:
        live = select().where(_c.status.not_in(("failed", "canceled")))
        async for page in self._pages(live, start, end, _c.created_at, _c.id):
            yield [row.id for row in page]

    async def charges_with_returns(self, start: datetime, end: datetime) -> AsyncIterator[list[str]]:
        returned = select(_p.charge_id).where(_p.account.in_(("refunds", "disputes")), _p.stream.is_(None))
        async for page in self._pages(returned, start, end, _p.occurred_at, _p.position):
            yield [row.charge_id for row in page]
        refunding = select().where(_c.status == "succeeded")
        async for page in self._pages(refunding, start, end, _c.pending_since, _c.id):
            yield [row.id for row in page]

    async def postings(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[ReportedPosting]]:
        query = select(_p.stream, _p.charge_id, _p.account, _p.inflow, _p.currency)
        query = query.where(_p.account != "opening", _p.position <= self.position)
        async for page in self._pages(query, start, end, _p.occurred_at, _p.position, _p.number):
            yield [
                ReportedPosting(stream, charge_id, DatedPosting(at, account, inflow, currency))
                for stream, charge_id, account, inflow, currency, at, *_ in page
            ]

    async def sums(self, start: datetime, end: datetime) -> tuple[Mapping[str, int], Mapping[str, int]]:
        async with self._reader.snapshot(at_least=self.position) as snapshot:
            found = await sum_postings(
                snapshot,
                self.position,
                lambda time, _: case((time < start, "earlier"), (time < end, "within")),
                [start, end],
            )
        nets: dict[str, Counter[str]] = {"earlier": Counter(), "within": Counter()}
        for part in found:
            if part.account != "opening":
                nets[part.group][part.currency] += part.net
        return nets["earlier"], nets["within"]

    async def opening_balances(self, end: datetime) -> Mapping[str, int]:
        query = select(_p.currency, func.sum(_p.inflow)).where(_p.account == "opening", _p.occurred_at < end)
        return {currency: int(net) for currency, net in await self._rows(query.group_by(_p.currency))}

    async def in_suspense(self, end: datetime) -> Sequence[str]:
        query = select(_p.provider_id).where(_p.account == "suspense", _p.position <= self.position)
        query = query.group_by(_p.provider_id, _p.currency)
        return [
            row[0] for row in await self._rows(query.having(func.sum(_p.inflow) != 0, func.min(_p.occurred_at) < end))
        ]

    async def _rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[AnyRow]:
        async with self._reader.snapshot(at_least=self.position) as snapshot:
            return await snapshot.rows(query)

    async def _pages(
        self, columns: Select[*tuple[Any, ...]], start: datetime, end: datetime, *order: ColumnElement[Any]
    ) -> AsyncIterator[Sequence[AnyRow]]:
        """`order` begins with the time, and its values end each row."""
        query = columns.add_columns(*order).where(order[0] >= start, order[0] < end)
        cursor = None
        while True:
            rows, cursor = await read_page(self._rows, query, order, _PAGE, cursor, descending=False)
            yield rows
            if cursor is None:
                return
