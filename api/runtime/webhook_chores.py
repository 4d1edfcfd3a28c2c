"""The worker's chores for webhooks that no payment waits for: other code's news, and the shop's endpoints."""

import asyncio
from random import Random

import structlog

from api.runtime.stopping import cancel_on_stop
from api.wiring import Services
from ledger.processor.inbox import process_webhook
from ledger.providers.background import in_background
from ledger.shop_webhooks.sending import Sender, Shares
from ledger.store.inbox import prune_webhooks, read_webhook
from ledger.store.records import Lease
from ledger.store.tail import wait_for

logger = structlog.get_logger()

_ENDPOINTS_LOOK_SECONDS = 3
_OTHERS_AT_ONCE = 16
_OTHERS_LEASE_SECONDS = 60
_OTHERS_REST_SECONDS = 0.2
_PRUNE_EVERY_SECONDS = 3600


async def follow_other_codes_news(services: Services, stop: asyncio.Event) -> None:
    """A few at a time and apart from the dispatcher, so that no flood of them takes a payment's place."""
    context, adoption, rng = await services.processor_context(), services.adoption, Random()

    async def follow(lease: Lease) -> None:
        webhook = await read_webhook(services.database, lease.subject)
        await process_webhook(context, lease, webhook, adoption, rng, "others")

    async def follow_all(leases: list[Lease]) -> None:
        for error in await asyncio.gather(*map(follow, leases), return_exceptions=True):
            if error:
                raise error

    with in_background(), services.tail.subscription(stop=stop) as wake:
        while not stop.is_set():
            wake.clear()
            if leases := await services.store.lease(["others"], _OTHERS_AT_ONCE, _OTHERS_LEASE_SECONDS):
                await cancel_on_stop(follow_all(list(leases)), stop)
            else:
                await wait_for(stop, _OTHERS_REST_SECONDS)
                await wait_for(wake, services.tail.poll_seconds)


async def prune_inbox(services: Services, stop: asyncio.Event) -> None:
    while not stop.is_set():
        if not await prune_webhooks(services.database):
            await wait_for(stop, _PRUNE_EVERY_SECONDS)


async def send_webhooks(services: Services, stop: asyncio.Event) -> None:
    """Keeps a sender running for each of the shop's endpoints."""
    allow_private = services.settings.webhooks_allow_private
    senders: dict[str, asyncio.Task[None]] = {}  # by secret, so that a new secret gets a new sender
    shares = Shares()
    reported: set[str] | None = None
    async with asyncio.TaskGroup() as tasks:
        while not stop.is_set():
            endpoints = await services.endpoints.live()
            locked = {endpoint.id for endpoint in endpoints if not endpoint.secret}
            if locked != reported or any(not (endpoint.secret or endpoint.locked_at) for endpoint in endpoints):
                await services.endpoints.mark_locked(reported := locked)
                if locked:
                    logger.error("alarm_raised", code="alarm_raised", kind="secret_key", endpoints=sorted(locked))
            live = {endpoint.secret: endpoint for endpoint in endpoints if endpoint.secret}
            shares.endpoints = len(live)
            for secret in senders.keys() - live.keys():
                senders.pop(secret).cancel()
            for secret in live.keys() - senders.keys():
                sender = Sender(services.database, live[secret], allow_private, services.controls.get, shares)
                senders[secret] = tasks.create_task(sender.run(services.tail, stop))
            await wait_for(stop, _ENDPOINTS_LOOK_SECONDS)
