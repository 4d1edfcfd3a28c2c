"""The chores of the worker role: all that talks to the provider or to the shop."""

import asyncio
from functools import partial
from random import Random

import structlog

from api.runtime.open_files import allow_connections
from api.runtime.stopping import cancel_on_stop
from api.runtime.vitals import note_progress
from api.runtime.webhook_chores import follow_other_codes_news, prune_inbox, send_webhooks
from api.settings import reveal
from api.wiring import Services
from api.workflows import cleanups
from api.workflows.reconcile import reconcile_months, reconcile_on_schedule
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain.refusals import Refusal
from ledger.processor.advance import advance
from ledger.processor.dispatcher import Dispatcher
from ledger.processor.inbox import process_webhook
from ledger.processor.leases import keep_leases
from ledger.processor.worker import Worker, make_broker
from ledger.providers.registry import webhooks
from ledger.reconciling import requests
from ledger.reconciling.schedule import take_turn
from ledger.store.database import DatabaseUnavailable
from ledger.store.inbox import WEBHOOK_PREFIX, keep_webhook, read_webhook
from ledger.store.records import Lease
from ledger.store.tail import wait_for

logger = structlog.get_logger()

_LOOK_SECONDS = 1
# Every charge waits for a hold to end, so that is looked at sooner.
_HOLD_LOOK_SECONDS = 0.2
# A process that has just started may have a backlog to work off.
_FIRST_TURN_SECONDS = 300


async def process(services: Services, stop: asyncio.Event) -> None:
    """Drives the provider from the log."""
    settings, adoption = services.settings, services.adoption
    context, rng = await services.processor_context(), Random()

    async def handle(lease: Lease) -> None:
        if lease.subject.startswith(WEBHOOK_PREFIX):
            await process_webhook(context, lease, await read_webhook(services.database, lease.subject), adoption, rng)
        elif lease.subject.startswith(CLEANUP_PREFIX):
            await cleanups.advance(services, lease)
        else:
            await advance(context, lease, rng)

    broker = make_broker(reveal(settings.broker_url), services.log.ledger_id)
    worker = Worker(broker, handle, allow_connections(settings.concurrency))
    async with asyncio.TaskGroup() as tasks:
        keeping = tasks.create_task(keep_leases(services.store, worker))
        async with worker.consuming():
            await Dispatcher(context, services.tail, worker, services.throttle).run(stop, note_progress)
        keeping.cancel()


async def end_holds(services: Services, stop: asyncio.Event) -> None:
    """Ends the hold that follows a restart or a restore of the database."""
    with services.tail.subscription(stop=stop) as grown:
        while not stop.is_set():
            grown.clear()
            try:
                await cancel_on_stop(services.catch_up(), stop)
            except DatabaseUnavailable:
                grown.set()
            except Refusal as refusal:
                logger.warning("catch_up_waiting", code=refusal.code.slug, detail=refusal.detail)
                await wait_for(stop, _LOOK_SECONDS)
                grown.set()
            await wait_for(stop, _HOLD_LOOK_SECONDS)
            await wait_for(grown, services.tail.poll_seconds)


async def keep_to_schedule(services: Services, stop: asyncio.Event) -> None:
    """Reconciles on a schedule. Whichever instance takes the turn does it for all."""

    async def reconcile() -> None:
        async for result in reconcile_on_schedule(services):
            if stop.is_set():
                return  # a cancellation that cuts a query short can come out as a failed run
            tell = logger.info if result.status in ("agrees", "incomplete") else logger.warning
            tell("reconciled", id=result.id, status=result.status, summary=result.summary)

    if every_seconds := services.settings.reconcile_every:
        await wait_for(stop, min(every_seconds, _FIRST_TURN_SECONDS))
        while not stop.is_set():
            if seconds := await take_turn(services.database, every_seconds):
                await wait_for(stop, seconds)
            else:
                await cancel_on_stop(reconcile(), stop)


async def reconcile_for_closes(services: Services, stop: asyncio.Event) -> None:
    """Reconciles the months that someone wants to close, away from the processes that answer checkouts."""
    while not stop.is_set():
        if request := await requests.take(services.database):
            await _carry_out(services, request, stop)
        await wait_for(stop, _LOOK_SECONDS)


async def _carry_out(services: Services, request: requests.ReconcileRequest, stop: asyncio.Event) -> None:
    """A run may stop at any line, so a shutdown leaves it to whoever takes the request next."""

    async def reconcile() -> str | None:
        try:
            return await reconcile_months(services, request, services.settings.timezone)
        except Exception:
            logger.exception("chore_failed", chore=reconcile_for_closes.__name__)
            return "Something went wrong. The service's log has the details."

    async with asyncio.TaskGroup() as tasks:
        working = tasks.create_task(reconcile())
        while not (await asyncio.wait([working], timeout=_LOOK_SECONDS))[0]:
            if stop.is_set():
                working.cancel()
                return
            await requests.touch(services.database, request.until)
    if failure := working.result():
        await requests.touch(services.database, request.until, failure)
    else:
        await requests.forget(services.database, request.until)


async def run_sandbox_clock(services: Services, stop: asyncio.Event) -> None:
    """Lets time pass in the sandbox, and takes its webhooks as if they had come over HTTP."""

    keep = partial(keep_webhook, services.database, services.log.ledger_id)
    while services.settings.mode == "sandbox" and not stop.is_set():
        await services.sandbox.tick(lambda event: keep(webhooks.webhook_of(event)))
        await wait_for(stop, 0.25)


WORKER_CHORES = (
    process,
    end_holds,
    keep_to_schedule,
    reconcile_for_closes,
    send_webhooks,
    follow_other_codes_news,
    prune_inbox,
    run_sandbox_clock,
)
