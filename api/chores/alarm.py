"""Watches for a burst of duplicates, or one customer charged again and again."""

import asyncio
import time

from api.services import Services
from ledger.domain.alarms import AlarmRules
from ledger.store.tail import pause_until
from projections.duplicates.watch import Watch

ROLE = "projector"

_REST_SECONDS = 1
_LONGEST_REST_SECONDS = 4
_REST_PER_SECOND_OF_WORK = 50


async def run(services: Services, stop: asyncio.Event) -> None:
    settings = services.settings
    rules = AlarmRules(
        {"duplicates": settings.alarm_duplicates, "repeats": settings.alarm_repeats}, settings.alarm_pauses
    )
    watch = Watch(services.log, services.reader, rules)
    while not stop.is_set():
        began = time.monotonic()
        await watch.look()
        earned_seconds = (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK
        await pause_until(stop, min(max(earned_seconds, _REST_SECONDS), _LONGEST_REST_SECONDS))
