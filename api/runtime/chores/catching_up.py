"""Ends the hold that follows a restart or a restore of the database."""

import asyncio

import structlog

from api.wiring import Services
from ledger.domain.refusals import Refusal
from ledger.store.database import DatabaseUnavailable
from ledger.store.tail import wait_for

logger = structlog.get_logger()

ROLE = "worker"

# Every charge waits for this, so it looks again sooner than other chores do.
_REST_SECONDS = 0.2
_REST_AFTER_FAILURE_SECONDS = 1


async def run(services: Services, stop: asyncio.Event) -> None:
    # Catching up may stop at any line, so a shutdown need not wait for a provider that is away.
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(_watch(services, stop))
        await stop.wait()
        watching.cancel()


async def _watch(services: Services, stop: asyncio.Event) -> None:
    from api.workflows.catching_up import catch_up  # the other roles have no use for the processor

    with services.tail.subscription(stop=stop) as grown:
        while not stop.is_set():
            grown.clear()
            try:
                await catch_up(services)
            except DatabaseUnavailable:
                grown.set()
            except Refusal as refusal:
                logger.warning("catch_up_waiting", code=refusal.code.slug, detail=refusal.detail)
                await wait_for(stop, _REST_AFTER_FAILURE_SECONDS)
                grown.set()
            await wait_for(stop, _REST_SECONDS)
            await wait_for(grown, services.tail.poll_seconds)
