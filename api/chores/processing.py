"""Drives the provider from the log."""

import asyncio
from functools import partial

from api import cleanups
from api.open_files import allow_connections
from api.services import Services
from api.settings import reveal
from ledger.domain.cleanup import CLEANUP_PREFIX

ROLE = "worker"


async def run(services: Services, stop: asyncio.Event) -> None:
    # Imported here so that the other roles do not load Dramatiq.
    from ledger.processor.dispatcher import Dispatcher
    from ledger.processor.notices import adoption_by_metadata
    from ledger.processor.routing import Router
    from ledger.processor.worker import Worker, make_broker

    settings = services.settings
    adoption = adoption_by_metadata(settings.reference_key) if settings.adopt else None
    others = {CLEANUP_PREFIX: partial(cleanups.advance, services)}
    router = Router(await services.surroundings(), services.database, adoption, others)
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
