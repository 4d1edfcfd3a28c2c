"""Cutting the log at a position or a past time. The same cut gives the same figures for ever."""

from datetime import datetime

from sqlalchemy import select, text

from ledger.domain.refusals import invalid
from ledger.store.postgres import PostgresStore
from ledger.store.tables import events


async def resolve_cut(store: PostgresStore, at_position: int | None, as_of: datetime | None) -> int | None:
    """The last position inside the cut, or None if no cut was asked for."""
    if at_position is not None and as_of is not None:
        raise invalid("as_of", "cannot be given together with at_position")
    if as_of is not None:
        return await position_as_of(store, as_of)
    if at_position is not None and at_position > (head := await store.head()):
        raise invalid("at_position", f"lies beyond the end of the log, which is at {head}")
    return at_position


async def position_as_of(store: PostgresStore, as_of: datetime) -> int:
    # Waiting for the log's lock lets any append that has already read the clock commit first.
    ((_, now),) = await store.database.run(text("SELECT lock_log(), clock_timestamp()"))
    if as_of >= now:
        raise invalid("as_of", "must lie in the past, or the answer could still change")
    # `recorded_at` never decreases, so bisecting spares it an index.
    inside, outside = 0, await store.head() + 1
    while outside - inside > 1:
        middle = (inside + outside) // 2
        ((recorded_at,),) = await store.database.run(select(events.c.recorded_at).where(events.c.position == middle))
        inside, outside = (middle, outside) if recorded_at <= as_of else (inside, middle)
    return inside
