"""How much is unsettled, for how long, and whether any of it looks like a repeat."""

from datetime import datetime, timedelta

from pydantic import Field
from sqlalchemy import case, func, literal, select

from ledger.service.backlog import BacklogTotal
from ledger.service.views import View
from projections.charges.table import charges
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS
from projections.reader import Snapshot

LOOK_ALIKES_SHOWN = 20

_c = charges.c


class Backlog(View):
    pending: int = Field(description="Charges that are pending or have a pending refund.")
    unknown_outcomes: int = Field(description="Those of them for which a call to the provider went unanswered.")
    oldest_pending_since: datetime | None
    oldest_unknown_since: datetime | None
    in_review: int
    waiting: list[BacklogTotal] = Field(description="The pending ones, by scope and currency.")


class LookAlike(View):
    """One customer's charges of one amount, some of them still waiting."""

    customer: str
    amount: int
    currency: str
    waiting: int
    succeeded: int = Field(description="Since ten minutes before the first of those that wait.")
    first_reference: str
    last_reference: str


class LookAlikes(View):
    look_alikes: list[LookAlike] = Field(description=f"The largest {LOOK_ALIKES_SHOWN} groups.")
    look_alike_charges: int = Field(description="How many waiting charges would each repeat another, in all groups.")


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


async def read_look_alikes(snapshot: Snapshot) -> LookAlikes:
    """The ledger stops a repeated reference by itself. These are the repeats that came under new ones."""
    waits, window = _c.status == "pending", timedelta(seconds=DEFAULT_WINDOW_SECONDS)
    ((oldest,),) = await snapshot.rows(select(func.min(_c.pending_since)).where(waits))
    if oldest is None:
        return LookAlikes(look_alikes=[], look_alike_charges=0)
    alike = (_c.customer, _c.amount, _c.currency)
    recent = (
        select(
            *alike,
            _c.reference,
            _c.created_at,
            waits.label("waits"),
            func.min(_c.created_at).filter(waits).over(partition_by=alike).label("first_waiting"),
        )
        .where(_c.created_at >= oldest - window, _c.customer.is_not(None), waits | (_c.amount_left > 0))
        .subquery()
        .c
    )
    waiting, succeeded = func.count().filter(recent.waits), func.count().filter(~recent.waits)
    groups = (
        select(
            recent.customer,
            recent.amount,
            recent.currency,
            waiting.label("waiting"),
            succeeded.label("succeeded"),
            func.min(recent.reference).filter(recent.waits).label("first_reference"),
            func.max(recent.reference).filter(recent.waits).label("last_reference"),
            func.sum(func.least(waiting, func.count() - 1)).over().label("repeats"),
        )
        .where(recent.created_at >= recent.first_waiting - literal(window))
        .group_by(recent.customer, recent.amount, recent.currency)
        .having(func.count() > 1)
        .order_by(func.count().desc(), recent.customer, recent.amount, recent.currency)
    )
    rows = await snapshot.rows(groups.limit(LOOK_ALIKES_SHOWN))
    return LookAlikes(
        look_alikes=[LookAlike.model_validate(row, from_attributes=True) for row in rows],
        look_alike_charges=rows[0].repeats if rows else 0,
    )
