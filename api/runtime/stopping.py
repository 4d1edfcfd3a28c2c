"""Shutting down without waiting for work that may stop at any line."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def cancel_on_stop(work: Coroutine[Any, Any, object], stop: asyncio.Event) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            working, stopping = tasks.create_task(work), tasks.create_task(stop.wait())
            working.add_done_callback(lambda _: stopping.cancel())
            stopping.add_done_callback(lambda _: working.cancel())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
