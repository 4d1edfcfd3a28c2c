"""Whose turn it is to reconcile, and what a turn covers."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Boolean, Column, Table, func, select
from sqlalchemy.dialects.postgresql import insert

from ledger.domain.events.disputes import DisputeRecorded
from ledger.processor.run import PaymentRun, ProcessorContext
from ledger.store.database import Database
from ledger.store.tables import Moment, events, metadata

Period = tuple[datetime, datetime]

_LONGEST_PART = timedelta(days=14)
# So that years of history do not keep recent days waiting.
_PARTS_A_TURN = 6
# A list may not yet show what was made in its last moments.
_OVERLAP = timedelta(hours=1)
_DECIDED = ("won", "lost", "warning_closed", "prevented")


reconciliation_turn = Table(
    "reconciliation_turn",
    metadata,
    Column("only_row", Boolean, primary_key=True),
    Column("taken_at", Moment, nullable=False),
)


async def take_turn(database: Database, every_seconds: float) -> float:
    """Zero if the next scheduled run is the caller's. Otherwise, the seconds until one is due."""
    taken_at, every = reconciliation_turn.c.taken_at, timedelta(seconds=every_seconds)
    # A turn that lies in the future was taken by a clock that has since been set back.
    is_due = (taken_at + every <= func.now()) | (taken_at > func.clock_timestamp())
    take = insert(reconciliation_turn).values(only_row=True, taken_at=func.now())
    take = take.on_conflict_do_update(index_elements=["only_row"], set_={"taken_at": func.now()}, where=is_due)
    if await database.run(take.returning(taken_at)):
        return 0
    ((left,),) = await database.run(select(taken_at + every - func.now()))
    return min(max(float(left.total_seconds()), 0.01), every_seconds)


def parts_of_a_turn(holes: Sequence[Period], recent: Period) -> list[Period]:
    """The newest parts of the holes, oldest first. One that touches recent days is a single run with them."""
    parts: list[Period] = []
    for number, (start, end) in enumerate(holes):
        # Reaching back from the first hole would move the beginning, and would adopt what is older than the ledger.
        start -= _OVERLAP if number else timedelta()
        while end > start:
            parts.append((max(start, end - _LONGEST_PART), end))
            end -= _LONGEST_PART
    parts = sorted(parts)[-_PARTS_A_TURN:]
    if parts and parts[-1][1] == recent[0]:
        return [*parts[:-1], (parts[-1][0], recent[1])]
    return [*parts, recent]


async def read_open_disputes(database: Database, context: ProcessorContext) -> None:
    """Losing a dispute moves no money, so no period's lists tell of it. If unanswered, the next turn asks again."""
    disputed = select(events.c.stream).where(events.c.type == DisputeRecorded.stored_as[0]).distinct()
    for (stream,) in await database.run(disputed, timeout_seconds=60):
        payment = await context.log.load(stream)
        for charge in payment.charges:
            if any(dispute.status not in _DECIDED for dispute in charge.disputes):
                await PaymentRun(context, payment).read_disputes(charge.id)
