"""How much is unsettled, and for how long."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import case, func, select

from ledger.backlog.views import BacklogTotal
from ledger.service.views import View
from projections.charges.table import charges
from projections.engine.reader import Snapshot

_c = charges.c


class Backlog(View):
    pending: int = Field(description="Charges that are pending or have a pending refund.")
    unknown_outcomes: int = Field(description="Those of them for which a call to the provider went unanswered.")
    oldest_pending_since: datetime | None
    oldest_unknown_since: datetime | None
    in_review: int
    waiting: list[BacklogTotal] = Field(description="The pending ones, by scope and currency.")


async def read_backlog(snapshot: Snapshot) -> Backlog:
    """Reads only the unsettled rows, once."""
    scope = case((_c.status == "pending", "charges"), else_="refunds").label("scope")
    pending = select(
        scope,
        _c.currency,
        func.count().label("charges"),
        func.sum(_c.amount_pending).label("amount"),
        func.count().filter(_c.in_doubt).label("unknown"),
        func.min(_c.pending_since).label("since"),
        func.min(_c.pending_since).filter(_c.in_doubt).label("unknown_since"),
    ).where(_c.pending_since.is_not(None))
    rows = await snapshot.rows(pending.group_by("scope", _c.currency).order_by("scope", _c.currency))
    ((in_review,),) = await snapshot.rows(select(func.count()).where(_c.in_review))
    return Backlog(
        pending=sum(row.charges for row in rows),
        unknown_outcomes=sum(row.unknown for row in rows),
        oldest_pending_since=min((row.since for row in rows), default=None),
        oldest_unknown_since=min((row.unknown_since for row in rows if row.unknown), default=None),
        in_review=in_review,
        waiting=[BacklogTotal(scope=r.scope, currency=r.currency, count=r.charges, amount=r.amount) for r in rows],
    )
