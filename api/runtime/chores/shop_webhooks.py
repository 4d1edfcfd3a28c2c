"""Keeps a sender running for each of the shop's endpoints."""

import asyncio

import structlog

from api.wiring import Services
from ledger.shop_webhooks.endpoints import Endpoint
from ledger.store.tail import wait_for

logger = structlog.get_logger()

ROLE = "worker"

_LOOK_SECONDS = 3


async def run(services: Services, stop: asyncio.Event) -> None:
    senders: dict[str, asyncio.Task[None]] = {}  # by secret, so that a new secret gets a new sender
    reported: set[str] | None = None
    try:
        while not stop.is_set():
            endpoints = await services.endpoints.live()
            locked = {endpoint.id for endpoint in endpoints if not endpoint.secret}
            if locked != reported or any(not (endpoint.secret or endpoint.locked_at) for endpoint in endpoints):
                await services.endpoints.mark_locked(reported := locked)
                if locked:
                    logger.error("alarm_raised", code="alarm_raised", kind="secret_key", endpoints=sorted(locked))
            live = {endpoint.secret: endpoint for endpoint in endpoints if endpoint.secret}
            for name in senders.keys() - live.keys():
                senders.pop(name).cancel()
            for name, endpoint in live.items():
                if name not in senders:
                    senders[name] = asyncio.create_task(_send(services, endpoint, stop))
                elif senders[name].done():
                    senders[name].result()
            await wait_for(stop, _LOOK_SECONDS)
        await asyncio.gather(*senders.values())
    finally:
        for sender in senders.values():
            sender.cancel()
        await asyncio.gather(*senders.values(), return_exceptions=True)


async def _send(services: Services, endpoint: Endpoint, stop: asyncio.Event) -> None:
    from ledger.shop_webhooks.sending import Sender  # only a worker with an endpoint needs it loaded

    sender = Sender(services.database, endpoint, services.settings.webhooks_allow_private, services.controls.get)
    await sender.run(services.tail, stop)
