"""Asking a worker to reconcile the open months up to some time. Two that do the same request only waste calls."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Boolean, Column, ColumnElement, Table, Text, delete, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from ledger.store.database import Database
from ledger.store.tables import Moment, Name, metadata

LEASE = timedelta(seconds=30)
# After this, the provider deserves another try before the books are closed without it.
_FAILURE_STANDS = timedelta(minutes=15)

reconciliation_requests = Table(
    "reconciliation_requests",
    metadata,
    Column("until", Moment, primary_key=True),
    Column("actor", Name, nullable=False),
    Column("again", Boolean, nullable=False),
    Column("touched_at", Moment),
    Column("failure", Text),
)
_r = reconciliation_requests.c


class ReconcileRequest(NamedTuple):
    """With `again`, the last month and those with differences are reconciled even if nothing has changed."""

    until: datetime
    actor: str
    again: bool
    failure: str | None = None


_FIELDS = (_r.until, _r.actor, _r.again, _r.failure)


def _touched_within(period: timedelta) -> ColumnElement[bool]:
    """Not in the future, where a clock that was set back leaves it."""
    return _r.touched_at.between(func.now() - period, func.clock_timestamp())


async def ask(database: Database, request: ReconcileRequest) -> None:
    values = request._asdict() | {"touched_at": None}
    new = insert(reconciliation_requests).values(values)
    await database.run(new.on_conflict_do_update(index_elements=["until"], set_=values, where=_r.failure.is_not(None)))


async def read_request(database: Database, until: datetime) -> ReconcileRequest | None:
    """One that waits, is under way, or has just failed."""
    stands = or_(_r.failure.is_(None), _touched_within(_FAILURE_STANDS))
    return next(
        map(ReconcileRequest._make, await database.run(select(*_FIELDS).where(_r.until == until, stands))), None
    )


async def take(database: Database) -> ReconcileRequest | None:
    is_free = _r.failure.is_(None) & or_(_r.touched_at.is_(None), ~_touched_within(LEASE))
    first = select(func.min(_r.until)).where(is_free).correlate(None).scalar_subquery()
    taking = update(reconciliation_requests).where(_r.until == first, is_free).values(touched_at=func.now())
    return next(map(ReconcileRequest._make, await database.run(taking.returning(*_FIELDS))), None)


async def touch(database: Database, until: datetime, failure: str | None = None) -> None:
    touching = update(reconciliation_requests).where(_r.until == until)
    await database.run(touching.values(touched_at=func.now(), failure=failure))


async def forget(database: Database, until: datetime) -> None:
    await database.run(delete(reconciliation_requests).where(_r.until == until))
