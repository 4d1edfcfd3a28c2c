"""What `serve` does in the background. Any number of instances may run the same chore at once."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from api.monitoring.health import ROLES
from api.monitoring.totals import publish_counts
from api.runtime.heartbeat import Heartbeat
from api.runtime.stopping import cancel_on_stop
from api.runtime.vitals import Vitals, note_progress
from api.wiring import Services
from api.workflows.alarm import watch
from ledger.alarms.rules import AlarmRules
from ledger.domain.events.alarms import AlarmKind
from ledger.domain.refusals import Refusal
from ledger.embedded.server import EmbeddedPostgres
from ledger.metrics import ROLE_RESTARTS
from ledger.store.database import DatabaseUnavailable
from ledger.store.tail import wait_for
from projections.engine.follower import Follower
from projections.engine.rebuild import rebuild

logger = structlog.get_logger()

Chore = Callable[[Services, asyncio.Event], Awaitable[None]]

_RESTART_SECONDS = 1
_LOOK_SECONDS = 1
_PUBLISH_SECONDS = 5
# With the log at rest, a look can only find that an alarm has aged out.
_POLLS_BETWEEN_IDLE_LOOKS = 10


async def run_chores(vitals: Vitals, services: Services, stop: asyncio.Event) -> None:
    for role in ROLES:  # each from zero, or Prometheus would miss its first rise
        ROLE_RESTARTS.labels(role).inc(role == vitals.role and vitals.restarts > 0)
    heartbeat = Heartbeat(vitals)
    chores: list[Chore] = [keep_database_running, publish_counters, heartbeat.keep_beating]
    if vitals.role == "projector":
        chores += [project, watch_for_alarms]
    if vitals.role == "worker":
        from api.runtime.worker_chores import WORKER_CHORES  # the other roles need not load Dramatiq

        chores += [*WORKER_CHORES, heartbeat.shorten_waits]
    async with asyncio.TaskGroup() as tasks:
        for chore in chores:
            tasks.create_task(_keep_going(chore, vitals, services, stop))


async def _keep_going(chore: Chore, vitals: Vitals, services: Services, stop: asyncio.Event) -> None:
    while not stop.is_set():
        try:
            with vitals.watching(chore.__name__):
                await chore(services, stop)
            return
        except Exception as error:
            _report(chore.__name__, error, vitals)
        await wait_for(stop, _RESTART_SECONDS)


def _report(chore: str, error: Exception, vitals: Vitals) -> None:
    match error:
        case ExceptionGroup():
            for each in error.exceptions:
                _report(chore, each, vitals)
        case DatabaseUnavailable():
            logger.warning("chore_waiting", chore=chore, cause=error.cause)
        case Refusal():
            logger.error("chore_stopped", chore=chore, code=error.code.slug, detail=error.detail)
            vitals.note_failure(chore, error.detail)
        case _:
            logger.error("chore_failed", chore=chore, exc_info=error)
            vitals.note_failure(chore, f"{type(error).__name__}. Look for `chore_failed` in its log.")


async def keep_database_running(services: Services, stop: asyncio.Event) -> None:
    """Starts the embedded database again if it dies."""
    while services.settings.database_url is None and not stop.is_set():
        await asyncio.to_thread(EmbeddedPostgres(services.settings.home).ensure_running)
        await wait_for(stop, _LOOK_SECONDS)


async def publish_counters(services: Services, stop: asyncio.Event) -> None:
    """Adds this process's counters to the ledger's totals, now and then and when it stops."""
    while not stop.is_set():
        await wait_for(stop, _PUBLISH_SECONDS)
        await publish_counts(services.database)


async def project(services: Services, stop: asyncio.Event) -> None:
    """Keeps the projections up with the log, after building them if they are missing."""
    await cancel_on_stop(rebuild(services.store, only_if_missing=True), stop)
    await Follower(services.store, watch=lambda _: note_progress()).follow(services.tail, stop, note_progress)


async def watch_for_alarms(services: Services, stop: asyncio.Event) -> None:
    """Watches for a burst of duplicates or look-alikes, or one customer charged again and again."""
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
            await wait_for(stop, _LOOK_SECONDS)
            if saw_all and not stop.is_set():
                await wait_for(grown, _POLLS_BETWEEN_IDLE_LOOKS * services.tail.poll_seconds)
