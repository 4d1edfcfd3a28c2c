"""Waiting for something to become true. The limit only ends a broken test; nothing here measures speed."""

import asyncio
import inspect
import time

PATIENCE_SECONDS = 90


async def eventually(check, seconds=PATIENCE_SECONDS):
    """Returns the first true value of `check()`, which may be a coroutine function."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        found = check()
        if found := (await found if inspect.isawaitable(found) else found):
            return found
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        await asyncio.sleep(pause := min(pause * 1.5, 0.25))
