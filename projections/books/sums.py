"""Summing postings between any times and positions, without reading more than a few thousand of them.

Adding up the postings of a million charges takes a second each time, and a statement or a page of postings needs
up to three such sums. So the sums by day and block stay.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, func, literal_column, select, true, union_all

from ledger.books.rules import Account
from projections.books.tables import BLOCK, day_of, entries, entry_sums, posting_sums, postings
from projections.engine.reader import Snapshot

# Gives a row's group from its time and position. A null group is left out.
Grouping = Callable[[ColumnElement[Any], ColumnElement[Any]], ColumnElement[Any]]


class Sum(NamedTuple):
    group: str
    account: Account
    currency: str
    postings: int
    inflows: int
    outflows: int

    @property
    def net(self) -> int:
        return self.inflows - self.outflows


async def sum_postings(
    snapshot: Snapshot,
    last_position: int,
    grouping: Grouping,
    times: Collection[datetime] = (),
    positions: Collection[int] = (),
    currency: str | None = None,
    of_entries: bool = False,
) -> Sequence[Sum]:
    """`grouping` may ask only whether a time is before one of `times`, or a position after one of `positions`."""
    cut_days = sorted({day_of(time) for time in times if time != day_of(time)})
    cuts = (position for position in (*positions, last_position) if position < snapshot.position)
    cut_blocks = sorted({position // BLOCK for position in cuts if (position + 1) % BLOCK})
    p, s = (entries.c, entry_sums.c) if of_entries else (postings.c, posting_sums.c)
    in_days = [and_(p.occurred_at >= day, p.occurred_at < day + timedelta(days=1)) for day in cut_days]
    in_blocks = [p.position.between(block * BLOCK, (block + 1) * BLOCK - 1) for block in cut_blocks]

    # No cut runs through these, so a day's first moment and a block's first position stand for all of theirs.
    first_position = (s.block * BLOCK).label("position")
    parts: list[Select[*tuple[Any, ...]]] = [
        select(s.day.label("time"), first_position, s.account, s.currency, s.postings, s.inflows, s.outflows).where(
            *(s.day != day for day in cut_days), *(s.block != block for block in cut_blocks)
        )
    ]
    one_by_one: Select[*tuple[Any, ...]] = select(
        p.occurred_at,
        p.position,
        p.account,
        p.currency,
        literal_column("1"),
        func.greatest(p.inflow, 0),
        func.greatest(-p.inflow, 0),
    )
    parts += (one_by_one.where(in_block) for in_block in in_blocks)
    parts += (one_by_one.where(in_day, *(~in_block for in_block in in_blocks)) for in_day in in_days)

    row = union_all(*parts).subquery().c
    query = (
        select(grouping(row.time, row.position).label("part"), row.account, row.currency)
        .add_columns(func.sum(row.postings), func.sum(row.inflows), func.sum(row.outflows))
        .where(row.position <= last_position, row.currency == currency if currency else true())
        .group_by("part", row.account, row.currency)
    )
    return [
        Sum(group, account, code, int(count), int(inflows), int(outflows))
        for group, account, code, count, inflows, outflows in await snapshot.rows(query)
        if group is not None
    ]
