"""How much is unsettled, and for how long."""

from datetime import datetime

from sqlalchemy import func, select

from ledger.service.views import View
from projections.charges.table import charges
from projections.reader import Snapshot


class Backlog(View):
    pending: int
    unknown_outcomes: int
    oldest_pending_since: datetime | None
    oldest_unknown_since: datetime | None
    in_review: int


async def read_backlog(snapshot: Snapshot) -> Backlog:
    """Counts charges, whether it is the charge or one of its refunds that waits."""
    c = charges.c
    pending = select(
        func.count().label("pending"),
        func.count().filter(c.in_doubt).label("unknown_outcomes"),
        func.min(c.pending_since).label("oldest_pending_since"),
        func.min(c.pending_since).filter(c.in_doubt).label("oldest_unknown_since"),
        select(func.count()).where(c.in_review).correlate(None).scalar_subquery().label("in_review"),
    ).where(c.pending_since.is_not(None))
    return Backlog(**(await snapshot.rows(pending))[0]._asdict())
