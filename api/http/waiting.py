"""Long polls."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from api.http.capacity import LONG_POLLS
from ledger.store.tail import wait_for

Value = TypeVar("Value")

_deadlines: dict[asyncio.Event, float] = {}


async def poll(
    read: Callable[[], Awaitable[Value]],
    is_ready: Callable[[Value], bool],
    grown: asyncio.Event,
    seconds: float,
    unwoken_seconds: float = math.inf,
    places: int = 1,
) -> Value:
    """Reads again whenever `grown` is set or `unwoken_seconds` pass, and holds no connection in between."""
    _deadlines[grown] = time.monotonic() + seconds
    try:
        with LONG_POLLS.taken(places):
            while True:
                grown.clear()
                value = await read()
                if is_ready(value) or (left := _deadlines[grown] - time.monotonic()) <= 0:
                    return value
                await wait_for(grown, min(left, unwoken_seconds))
    finally:
        del _deadlines[grown]


def end_long_polls() -> None:
    """Each answers now with what there is, as if its time had run out."""
    for grown in _deadlines:
        _deadlines[grown] = 0
        grown.set()
