"""Starts the embedded database again if it dies."""

import asyncio

from api.wiring import Services
from ledger.embedded.server import EmbeddedPostgres
from ledger.store.tail import wait_for

ROLE = "every"


async def run(services: Services, stop: asyncio.Event) -> None:
    while services.settings.database_url is None and not stop.is_set():
        await asyncio.to_thread(EmbeddedPostgres(services.settings.home).ensure_running)
        await wait_for(stop, 1)
