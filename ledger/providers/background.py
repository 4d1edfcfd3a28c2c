"""Calls that no customer waits for, such as reconciling's, take only what payments leave of the rate limit."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

WaitTurn = Callable[[str], Awaitable[None]]

_is_background = ContextVar("is_background", default=False)


@contextmanager
def in_background() -> Iterator[None]:
    """Covers the tasks that are started inside it too."""
    token = _is_background.set(True)
    try:
        yield
    finally:
        _is_background.reset(token)


def payments_first(wait_turn: WaitTurn) -> WaitTurn:
    """Background calls book their turns one at a time, so a payment's call finds at most one of them ahead of it."""
    one_at_a_time = asyncio.Lock()

    async def wait(endpoint: str) -> None:
        async with one_at_a_time if _is_background.get() else nullcontext():
            await wait_turn(endpoint)

    return wait
