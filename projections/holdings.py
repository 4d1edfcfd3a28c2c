"""What the ledger holds for a period, a page at a time, for a reconciliation to seek at the provider."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, literal, select, tuple_

from projections.balances.tables import postings
from projections.charges.table import charges
from projections.reader import Reader

_PAGE = 500
_c, _p = charges.c, postings.c


class Holdings:
    """Fees and payouts count only up to `position`: another run may record newer ones than this one's lists."""

    def __init__(self, reader: Reader, start: datetime, end: datetime, position: int) -> None:
        self._reader, self._start, self._end, self._position = reader, start, end, position

    def live_charges(self) -> AsyncIterator[list[str]]:
        return self._pages(select(_c.id).where(_c.status.not_in(("failed", "canceled"))), _c.created_at, _c.id)

    async def charges_with_returns(self) -> AsyncIterator[list[str]]:
        returned = select(_p.charge_id).where(_p.account.in_(("refunds", "disputes")))
        async for page in self._pages(returned, _p.occurred_at, _p.position):
            yield page
        async for page in self._pages(select(_c.id).where(_c.status == "succeeded"), _c.pending_since, _c.id):
            yield page

    def entries(self) -> AsyncIterator[list[str]]:
        of_entries = _p.account.in_(("fees", "bank", "conversions", "other")) & (_p.position <= self._position)
        return self._pages(select(_p.provider_id).where(of_entries), _p.occurred_at, _p.position)

    async def _pages(
        self, ids: Select[str], time: ColumnElement[Any], tie_breaker: ColumnElement[Any]
    ) -> AsyncIterator[list[str]]:
        first = ids.add_columns(time, tie_breaker.label("tie_breaker")).where(time >= self._start, time < self._end)
        query = first = first.order_by(time, tie_breaker).limit(_PAGE)
        while True:
            async with self._reader.snapshot(at_least=self._position) as snapshot:
                rows = await snapshot.rows(query)
            yield [row[0] for row in rows]
            if len(rows) < _PAGE:
                return
            _, *last = rows[-1]
            query = first.where(time >= last[0], tuple_(time, tie_breaker) > tuple_(*map(literal, last)))
