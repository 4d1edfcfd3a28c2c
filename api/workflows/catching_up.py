"""Catching up after a hold, for the worker, `resume` and `reconcile` alike."""

import asyncio

from api.wiring import Services
from ledger.processor.inbox import adoption_by_metadata
from ledger.restores.catching_up import CatchUp


async def catch_up(services: Services) -> None:
    """Returns once no hold stands. Without one, the provider is not needed."""
    if await services.store.holds.read():
        settings = services.settings
        lists = await services.provider_records()
        adoption = adoption_by_metadata(settings.reference_key)
        await CatchUp(await services.processor_context(), lists, adoption, asyncio.sleep, settings.adopt).run()
