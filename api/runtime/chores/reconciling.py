"""Reconciles on a schedule. Whichever instance takes the turn does it for all."""

import asyncio
from contextlib import suppress

import structlog

from api.wiring import Services

logger = structlog.get_logger()

ROLE = "worker"

# A process that has just started may have a backlog to work off.
_FIRST_WAIT_SECONDS = 300


async def run(services: Services, stop: asyncio.Event) -> None:
    every_seconds = services.settings.reconcile_every
    if not every_seconds:
        return
    stopping = asyncio.ensure_future(stop.wait())
    working = asyncio.ensure_future(_keep_to_schedule(services, every_seconds, stop))
    try:
        # A run may stop at any line, so a shutdown need not wait for it.
        await asyncio.wait((stopping, working), return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working


async def _keep_to_schedule(services: Services, every_seconds: float, stop: asyncio.Event) -> None:
    await asyncio.sleep(min(every_seconds, _FIRST_WAIT_SECONDS))
    # Imported here so that it adds nothing to a start.
    from api.workflows.reconcile import reconcile_on_schedule
    from ledger.reconciling.schedule import take_turn

    # A cancellation that cuts a query short can come out as a failed run, so it alone cannot end this.
    while not stop.is_set():
        if seconds := await take_turn(services.database, every_seconds):
            await asyncio.sleep(seconds)
            continue
        async for result in reconcile_on_schedule(services):
            if stop.is_set():
                return
            tell = logger.info if result.status in ("agrees", "incomplete") else logger.warning
            tell("reconciled", id=result.id, status=result.status, summary=result.summary)
