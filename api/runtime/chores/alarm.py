"""Watches for a burst of duplicates or look-alikes, or one customer charged again and again."""

import asyncio

from api.wiring import Services
from api.workflows.alarm import watch
from ledger.alarms.rules import AlarmRules
from ledger.domain.events.alarms import AlarmKind
from ledger.store.tail import wait_for

ROLE = "projector"

_REST_SECONDS = 1
# With the log at rest, a look can only find that an alarm has aged out.
_POLLS_BETWEEN_IDLE_LOOKS = 10


async def run(services: Services, stop: asyncio.Event) -> None:
    settings = services.settings
    kinds: dict[AlarmKind, tuple[int, bool]] = {
        "duplicates": (settings.alarm_duplicates, settings.alarm_pauses),
        "repeats": (settings.alarm_repeats, settings.alarm_pauses),
        "look_alikes": (settings.alarm_look_alikes, settings.alarm_look_alikes_pauses),
    }
    thresholds = {kind: threshold for kind, (threshold, _) in kinds.items()}
    rules = AlarmRules(thresholds, [kind for kind, (_, pauses) in kinds.items() if pauses])
    with services.tail.subscription(stop=stop) as grown:
        while not stop.is_set():
            grown.clear()
            saw_all = await watch(services.log, services.reader, rules)
            await wait_for(stop, _REST_SECONDS)
            if saw_all and not stop.is_set():
                await wait_for(grown, _POLLS_BETWEEN_IDLE_LOOKS * services.tail.poll_seconds)
