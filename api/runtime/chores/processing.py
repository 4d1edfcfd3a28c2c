"""Drives the provider from the log."""

import asyncio
from random import Random

from api.runtime.open_files import allow_connections
from api.settings import reveal
from api.wiring import Services
from api.workflows import cleanups
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.processor.advance import advance
from ledger.processor.inbox import adoption_by_metadata, process_webhook
from ledger.store.inbox import NOTICE_PREFIX, read_notice
from ledger.store.records import Lease

ROLE = "worker"


async def run(services: Services, stop: asyncio.Event) -> None:
    # Imported here so that the other roles do not load Dramatiq.
    from ledger.processor.dispatcher import Dispatcher
    from ledger.processor.worker import Worker, make_broker

    settings = services.settings
    adoption = adoption_by_metadata(settings.reference_key) if settings.adopt else None
    context, rng = await services.processor_context(), Random()

    async def handle(lease: Lease) -> None:
        if lease.subject.startswith(NOTICE_PREFIX):
            await process_webhook(context, lease, await read_notice(services.database, lease.subject), adoption, rng)
        elif lease.subject.startswith(CLEANUP_PREFIX):
            await cleanups.advance(services, lease)
        else:
            await advance(context, lease, rng)

    broker = make_broker(reveal(settings.broker_url), services.log.ledger_id)
    worker = Worker(broker, handle, allow_connections(settings.concurrency))
    async with worker.consuming():
        await Dispatcher(context, services.tail, worker, services.throttle).run(stop)
