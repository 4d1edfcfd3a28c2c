"""Long polls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ledger.store.tail import pause_until

Value = TypeVar("Value")


async def poll(
    read: Callable[[], Awaitable[Value]],
    is_ready: Callable[[Value], bool],
    grown: asyncio.Event,
    seconds: float,
) -> Value:
    """Reads again whenever `grown` is set, and holds no connection in between."""
    deadline = time.monotonic() + seconds
    while True:
        grown.clear()
        value = await read()
        if is_ready(value) or (left := deadline - time.monotonic()) <= 0:
            return value
        await pause_until(grown, left)
