"""Keeps the projections up with the log."""

import asyncio

from api.services import Services
from projections.runner import Runner

ROLE = "projector"


async def run(services: Services, stop: asyncio.Event) -> None:
    await Runner(services.store).follow(services.tail, stop)
