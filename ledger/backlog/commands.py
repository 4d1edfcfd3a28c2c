"""Cancelling a bad backlog."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from sqlalchemy import select

from ledger.backlog.requests import CancelPending
from ledger.backlog.rules import Drop, drop_charge, drops, keep_one
from ledger.backlog.views import backlog_view
from ledger.controls.rules import scopes_of
from ledger.domain.events.charges import ChargeRequested
from ledger.domain.events.operations import BacklogCanceled
from ledger.domain.events.refunds import RefundRequested
from ledger.payments.recording import try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.service.runner import Answer, Caller, Plan, until_won
from ledger.store.batching import MAX_BATCH
from ledger.store.database import Database
from ledger.store.records import Write
from ledger.store.tables import events, work

BACKLOG_STREAM = "operations:backlog"

Item = TypeVar("Item")


async def cancel_period(
    log: PaymentRepository,
    database: Database,
    caller: Caller,
    request: CancelPending,
    progress: Callable[[int, int], None],
) -> Answer:
    """Each payment is changed by itself, so a run that is cut short is finished by running it again."""
    streams = await _waiting_streams(database, request)
    dropped = await _in_batches(streams, lambda stream: drop_pending(log, caller.actor, stream, request), progress)
    return await _note(log, caller, request, dropped)


async def cancel_look_alikes(
    log: PaymentRepository,
    caller: Caller,
    request: CancelPending,
    sets: Sequence[Mapping[str, str]],
    progress: Callable[[int, int], None],
) -> Answer:
    """Each set has the streams of charges that are alike, by their ids."""
    dropped = await _in_batches(sets, lambda some: _drop_all_but_one(log, caller.actor, some, request), progress)
    return await _note(log, caller, request, dropped)


async def _in_batches(
    items: Sequence[Item], drop: Callable[[Item], Awaitable[list[Drop]]], progress: Callable[[int, int], None]
) -> list[Drop]:
    dropped: list[Drop] = []
    for done in range(0, len(items), MAX_BATCH):
        progress(done, len(items))
        batch = await asyncio.gather(*map(drop, items[done : done + MAX_BATCH]))
        dropped += (each._replace(events=[]) for some in batch for each in some)
    return dropped


async def _drop_all_but_one(
    log: PaymentRepository, actor: str, streams: Mapping[str, str], request: CancelPending
) -> list[Drop]:
    """A charge is dropped only while the one that is kept stays as it was read, so two runs never drop both."""
    dropped: dict[str, Drop] = {}

    async def try_once() -> list[Drop] | None:
        payments = await log.load_many(streams.values())
        charges = (payments[stream].charge(charge_id) for charge_id, stream in streams.items())
        if choice := keep_one(charges, request.start, request.end, log.now()):
            kept = payments[streams[choice[0].id]]
            for charge in choice[1]:
                drop, payment = drop_charge(charge, request.reason), payments[streams[charge.id]]
                if not (request.dry_run or await try_to_record(log, actor, payment, drop.events, unchanged=kept)):
                    return None
                dropped[charge.id] = drop
        return list(dropped.values())

    return await until_won(try_once)


async def _note(log: PaymentRepository, caller: Caller, request: CancelPending, dropped: list[Drop]) -> Answer:
    view = backlog_view(dropped, request.dry_run)

    async def plan() -> Plan:
        note = BacklogCanceled(
            scopes=scopes_of(request.scope),
            start=request.start,
            end=request.end,
            reason=request.reason,
            count=view.canceled + view.cancel_requested,
            look_alikes=request.look_alikes,
        )
        version = len(await log.store.read_stream(BACKLOG_STREAM))
        return Plan([Write(BACKLOG_STREAM, version, [] if request.dry_run else [note])], Answer.of(200, view))

    return await log.command(caller, plan)


async def drop_pending(log: PaymentRepository, actor: str, stream: str, request: CancelPending) -> list[Drop]:
    async def try_once() -> list[Drop] | None:
        payment = await log.load(stream)
        found = list(drops(payment, scopes_of(request.scope), request.start, request.end, request.reason))
        if request.dry_run or await try_to_record(log, actor, payment, [e for drop in found for e in drop.events]):
            return found
        return None

    return await until_won(try_once)


async def _waiting_streams(database: Database, request: CancelPending) -> list[str]:
    """From the work rows, which are exact however far behind the projections are."""
    requested_then = select(events.c.position).where(
        events.c.stream == work.c.subject,
        events.c.type.in_([ChargeRequested.stored_as[0], RefundRequested.stored_as[0]]),
        events.c.occurred_at >= request.start,
        events.c.occurred_at < request.end,
    )
    # A scalar subquery is looked up row by row, where a join could be planned as a scan of the whole log.
    query = select(work.c.subject).where(requested_then.limit(1).scalar_subquery().is_not(None))
    return [row.subject for row in await database.run(query.order_by(work.c.due_at), timeout_seconds=60)]
