"""Follows the log and keeps the projections' tables up with it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial

from sqlalchemy import func, select

from ledger.store.postgres import PostgresStore
from ledger.store.scan import BATCH, scan
from ledger.store.tables import events
from ledger.store.tail import Tail, wait_for
from projections.engine.changes import Change, ChangeReader, UnreadableEvent
from projections.engine.definition import SCHEMA, checkpoint
from projections.engine.writer import BUILD, Checkpoint, LostTurn, Projector, in_schema

# Resting for a multiple of the time worked answers a quiet ledger's readers at once. On a busy one it makes
# batches few and large, and lets one write cover a charge's several events.
_REST_FACTOR = 6
_LONGEST_REST_SECONDS = 0.4
_STAND_BACK_SECONDS = 1
_WRITE_SECONDS = 60

_STANDING = select(checkpoint.c.position, BUILD, select(func.coalesce(func.max(events.c.position), 0)).label("head"))


class Follower:
    """Any number may run at once. `watch` is shown each batch of changes."""

    def __init__(
        self, store: PostgresStore, schema: str = SCHEMA, watch: Callable[[Sequence[Change]], None] = lambda _: None
    ) -> None:
        self._store = store
        self._schema = schema
        self._watch = watch
        self._standing = in_schema(_STANDING, schema)
        self._changes = ChangeReader(store)
        self._left_at: Checkpoint | None = None

    async def standing(self) -> tuple[Checkpoint, int]:
        """Where the tables are, and the head of the log."""
        ((position, build, head),) = await self._store.database.run(self._standing)
        return Checkpoint(position, build), head

    async def follow(self, tail: Tail, stop: asyncio.Event, on_round: Callable[[], None] = lambda: None) -> None:
        with tail.subscription(stop=stop) as grown:
            while not stop.is_set():
                grown.clear()
                on_round()
                place, head = await self.standing()
                if place.position < head:
                    began, last = time.monotonic(), min(head, place.position + 10 * BATCH)
                    try:
                        await self._advance(place, last)
                    except LostTurn:
                        await wait_for(stop, _STAND_BACK_SECONDS)
                        continue
                    if last < head:
                        continue
                    await wait_for(stop, min((time.monotonic() - began) * _REST_FACTOR, _LONGEST_REST_SECONDS))
                await wait_for(grown, tail.poll_seconds)

    async def catch_up(self) -> int:
        """Returns once the tables hold all that the log held at the call, with the position that they are at."""
        place, head = await self.standing()
        while place.position < head:
            with suppress(LostTurn):
                await self._advance(place, head)
            place, _ = await self.standing()
        return place.position

    async def _advance(self, place: Checkpoint, last: int) -> None:
        if place != self._left_at:
            # After a failover, the payments that we remember may hold events that the log has lost.
            self._changes = ChangeReader(self._store)
        self._left_at = None
        projector = Projector(partial(self._store.database.run, timeout_seconds=_WRITE_SECONDS), place, self._schema)
        await projector.project(self._changes_after(place.position, last))
        self._left_at = projector.place

    async def _changes_after(self, position: int, last: int) -> AsyncGenerator[list[Change]]:
        async with aclosing(scan(self._store.database, position, last)) as batches:
            async for batch in batches:
                try:
                    changes = await self._changes.changes(batch)
                except UnreadableEvent as unreadable:
                    yield unreadable.before
                    raise
                self._watch(changes)
                yield changes
