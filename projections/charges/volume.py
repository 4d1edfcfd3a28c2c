"""Volume and outcomes over time. A charge, and whatever became of it, counts in the period in which it was made."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ARRAY, func, literal, select

from ledger.store.tables import Moment
from projections.charges.activity import activity
from projections.engine.reader import Snapshot


class Volume(NamedTuple):
    period: int  # counted from 0
    currency: str
    charges: int
    succeeded: int
    failed: int
    canceled: int
    captured: int
    refunded: int


async def read_volume(snapshot: Snapshot, edges: Sequence[datetime]) -> list[Volume]:
    """Each period lies between two neighbouring edges, which must fall on a quarter of an hour."""
    period = (func.width_bucket(activity.c.quarter, literal(list(edges), ARRAY(Moment))) - 1).label("period")
    query = (
        select(period, activity.c.currency, *(func.sum(activity.c[name]) for name in Volume._fields[2:]))
        .where(activity.c.quarter >= edges[0], activity.c.quarter < edges[-1])
        .group_by("period", activity.c.currency)
    )
    rows = await snapshot.rows(query)
    return [Volume(number, currency, *map(int, sums)) for number, currency, *sums in rows if any(sums)]
