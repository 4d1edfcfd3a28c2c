"""Lets time pass in the sandbox, and takes its webhooks as if they had come over HTTP."""

import asyncio

from api.wiring import Services
from ledger.providers.stripe.transport import Json
from ledger.providers.stripe.webhooks import notice_of
from ledger.store.inbox import keep_notice
from ledger.store.tail import wait_for

ROLE = "worker"


async def run(services: Services, stop: asyncio.Event) -> None:
    async def deliver(event: Json) -> None:
        await keep_notice(services.database, notice_of(event))

    while services.settings.mode == "sandbox" and not stop.is_set():
        await services.sandbox.tick(deliver)
        await wait_for(stop, 0.25)
