"""Pages of events, newest first, by type and actor."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select, true, tuple_

from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.engine.reader import Snapshot
from projections.event_index.index import BLOCK, event_blocks

_b = event_blocks.c


class EventKind(NamedTuple):
    type: str
    actor: str


async def read_kinds(snapshot: Snapshot) -> list[EventKind]:
    return [EventKind._make(row) for row in await snapshot.rows(select(_b.type, _b.actor).distinct())]


async def latest_events(
    snapshot: Snapshot, kinds: Collection[EventKind] | None, after: int, through: int, limit: int
) -> list[Recorded]:
    """The last `limit` events above position `after` and up to `through`: of these kinds or, given None, of all."""
    position = events.c.position
    query = select(events).where(position > after, position <= min(through, snapshot.position))
    if kinds is not None:
        # Every block listed holds a match, though the first may hold it above `through`.
        holding = select(_b.block).distinct().where(tuple_(_b.type, _b.actor).in_(kinds))
        holding = holding.where(_b.block.between(after // BLOCK, through // BLOCK))
        blocks = holding.order_by(_b.block.desc()).limit(limit + 1).subquery()
        in_block = (
            query.where(tuple_(events.c.type, events.c.actor).in_(kinds), position >= blocks.c.block * BLOCK)
            .where(position < (blocks.c.block + 1) * BLOCK)
            .order_by(position.desc())
            .limit(limit)
            .lateral()
        )
        query = select(in_block).join_from(blocks, in_block, true()).order_by(blocks.c.block.desc())
    query = query.order_by(query.selected_columns.position.desc()).limit(limit)
    return [Recorded._make(row) for row in await snapshot.rows(query)]
