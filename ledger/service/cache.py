"""A value read from the log that is never more than a moment old."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")

MAX_AGE_SECONDS = 0.25


class TtlCache(Generic[Value]):
    """Age counts from the start of the read, so a process that wakes from a freeze reads again."""

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._last: tuple[float, Value] | None = None
        self._reading: asyncio.Task[None] | None = None

    @property
    def last(self) -> Value | None:
        """However old."""
        return self._last[1] if self._last else None

    async def get(self, max_age_seconds: float = MAX_AGE_SECONDS) -> Value:
        oldest = time.monotonic() - max_age_seconds
        while self._last is None or self._last[0] < oldest:
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self._refresh())
                # Its waiters may all have given up, and asyncio would then log its failure as a fault.
                self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._reading)
        return self._last[1]

    async def _refresh(self) -> None:
        self._last = (time.monotonic(), await self._read())


async def wait_out_caches() -> None:
    """After this wait, no process is handed a value from before it began."""
    await asyncio.sleep(MAX_AGE_SECONDS)
