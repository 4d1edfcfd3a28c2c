"""Waiting for the log to grow. Notifications buy speed only: every wait also times out, and callers poll."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from sqlalchemy import any_, bindparam, select, text

from ledger.store.database import DatabaseUnavailable
from ledger.store.postgres import NAMES, PostgresStore, as_json
from ledger.store.tables import events

POLL_SECONDS = 0.5
_POLL_SECONDS_WHEN_NOTIFIED = 3.0

# Under load a notification comes with every batch. Resting between them lets one wake-up serve many.
_REST_SECONDS = 0.005

_GROWN = (
    select(events.c.stream)
    .where(events.c.position.between(bindparam("first"), bindparam("last")), events.c.stream == any_(NAMES))
    .distinct()
)


class Tail:
    """One listening connection for a whole process, opened when first needed."""

    def __init__(self, store: PostgresStore) -> None:
        self._store = store
        self._subscribers: set[asyncio.Event] = set()
        self._stream_subscribers: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._listener: asyncio.Task[None] | None = None
        self._sorter: asyncio.Task[None] | None = None
        # How long a subscriber may wait unwoken: longer once notifications arrive. Through a pooler, none do.
        self.poll_seconds = POLL_SECONDS

    @contextmanager
    def subscription(
        self, grown: asyncio.Event | None = None, stop: asyncio.Event | None = None
    ) -> Iterator[asyncio.Event]:
        """An event that is set whenever the log may have grown, and on `stop`. Clear it before each read."""
        grown = grown or asyncio.Event()
        relay = asyncio.create_task(_relay(stop, grown)) if stop else None
        self._subscribers.add(grown)
        if self._listener is None or self._listener.done():
            self._listener = asyncio.create_task(self._listen())
        try:
            yield grown
        finally:
            self._subscribers.discard(grown)
            if relay:
                relay.cancel()

    @contextmanager
    def stream_subscription(self, stream: str) -> Iterator[asyncio.Event]:
        """The same for one stream. However many there are, they cost one query for each growth."""
        grown = asyncio.Event()
        self._stream_subscribers[stream].add(grown)
        if self._sorter is None or self._sorter.done():
            self._sorter = asyncio.create_task(self._sort_growth())
        try:
            yield grown
        finally:
            self._stream_subscribers[stream].discard(grown)
            if not self._stream_subscribers[stream]:
                del self._stream_subscribers[stream]

    async def close(self) -> None:
        tasks = [task for task in (self._listener, self._sorter) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self) -> None:
        while self._subscribers:
            try:
                async with await self._store.database.dedicated_connection() as connection:
                    await connection.execute("LISTEN onceledger")
                    await self._store.database.run(text("NOTIFY onceledger"))
                    while self._subscribers:
                        for grown in self._subscribers:
                            grown.set()
                        await asyncio.sleep(_REST_SECONDS)
                        async for _ in connection.notifies(timeout=10, stop_after=1):
                            self.poll_seconds = _POLL_SECONDS_WHEN_NOTIFIED
            except (psycopg.Error, DatabaseUnavailable):
                self.poll_seconds = POLL_SECONDS
                await asyncio.sleep(POLL_SECONDS)

    async def _sort_growth(self) -> None:
        seen: int | None = None
        idle_rounds = 0
        with self.subscription() as grown:
            # Lingers, so that one long poll after another does not open a connection each.
            while (idle_rounds := 0 if self._stream_subscribers else idle_rounds + 1) < 20:
                grown.clear()
                with suppress(DatabaseUnavailable):
                    seen = await self._wake_streams(seen)
                await wait_for(grown, POLL_SECONDS)

    async def _wake_streams(self, seen: int | None) -> int:
        head = await self._store.head()
        streams = list(self._stream_subscribers)
        if streams and seen is not None:
            span = {"first": seen + 1, "last": head, "names": as_json(streams)}
            streams = [row.stream for row in await self._store.database.run(_GROWN, span)] if head > seen else []
        for stream in streams:
            for grown in self._stream_subscribers.get(stream, ()):
                grown.set()
        return head


async def _relay(source: asyncio.Event, target: asyncio.Event) -> None:
    await source.wait()
    target.set()


async def wait_for(event: asyncio.Event, at_most_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most_seconds):
            await event.wait()
