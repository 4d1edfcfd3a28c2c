"""Drives the provider from the log."""

import asyncio
from functools import partial

from api.runtime.open_files import allow_connections
from api.settings import reveal
from api.wiring import Services
from api.workflows import cleanups
from ledger.cleanups.rules import CLEANUP_PREFIX

ROLE = "worker"


async def run(services: Services, stop: asyncio.Event) -> None:
    # Imported here so that the other roles do not load Dramatiq.
    from ledger.processor.dispatcher import Dispatcher
    from ledger.processor.handlers import Router
    from ledger.processor.inbox import adoption_by_metadata
    from ledger.processor.worker import Worker, make_broker

    settings = services.settings
    adoption = adoption_by_metadata(settings.reference_key) if settings.adopt else None
    others = {CLEANUP_PREFIX: partial(cleanups.advance, services)}
    router = Router(await services.processor_context(), services.database, adoption, others)
    broker = make_broker(reveal(settings.broker_url), services.log.ledger_id)
    worker = Worker(broker, router.handle, allow_connections(settings.concurrency))
    worker.start()
    try:
        timeout_seconds = settings.provider_timeout
        await Dispatcher(
            services.store, services.tail, worker, services.throttle, services.controls.get, timeout_seconds
        ).run(stop)
    finally:
        await worker.stop()
