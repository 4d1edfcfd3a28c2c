"""Keeps the projections up with the log, after building them if this release's are missing."""

import asyncio

from api.wiring import Services
from projections.engine.follower import Follower
from projections.engine.rebuild import rebuild

ROLE = "projector"


async def run(services: Services, stop: asyncio.Event) -> None:
    building = asyncio.create_task(rebuild(services.store, only_if_missing=True))
    stopping = asyncio.create_task(stop.wait())
    try:
        await asyncio.wait((building, stopping), return_when=asyncio.FIRST_COMPLETED)
    finally:
        building.cancel()
        stopping.cancel()
        await asyncio.wait((building, stopping))
    if not building.cancelled():
        building.result()
        await Follower(services.store).follow(services.tail, stop)
