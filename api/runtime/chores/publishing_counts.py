"""Adds this process's counters to the ledger's totals, now and then and when it stops."""

import asyncio

from api.monitoring.totals import publish_counts
from api.wiring import Services
from ledger.store.tail import wait_for

ROLE = "every"

_EVERY_SECONDS = 5


async def run(services: Services, stop: asyncio.Event) -> None:
    while not stop.is_set():
        await wait_for(stop, _EVERY_SECONDS)
        await publish_counts(services.database)
