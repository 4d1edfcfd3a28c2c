"""Cancelling a bad backlog."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Self, TypeVar

from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator
from sqlalchemy import select

from ledger.backlog.rules import Drop, Fate, drop_charge, drops, keep_one
from ledger.controls.rules import Reach, scopes_of
from ledger.domain.events.charges import ChargeRequested
from ledger.domain.events.operations import BacklogCanceled, Scope
from ledger.domain.events.refunds import RefundRequested
from ledger.payments.recording import try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.service.requests import Body, Reason, Time, after_start
from ledger.service.runner import Answer, Caller, Plan, until_won
from ledger.service.views import View
from ledger.store.batching import MAX_BATCH
from ledger.store.database import Database
from ledger.store.records import Write
from ledger.store.tables import events, work

BACKLOG_STREAM = "operations:backlog"

Item = TypeVar("Item")


class CancelPending(Body):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"from": "2026-12-18T16:40:00Z", "to": "2026-12-18T17:00:00Z", "reason": "Bad job", "dry_run": True}
            ]
        }
    )

    start: Time = Field(alias="from", description="Inclusive, by when the charge or refund was requested.")
    end: Time = Field(alias="to", description="Exclusive.")
    reason: Reason
    scope: Reach = "charges"
    look_alikes: StrictBool = Field(
        False,
        description="Drop only the charges that are alike in all but the reference to another that waits or has paid. "
        "A payer who has not paid keeps one.",
    )
    window: int = Field(600, strict=True, ge=0, le=86400, description="How close look-alikes must be, in seconds.")
    dry_run: StrictBool = False

    _ordered = field_validator("end")(after_start)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.look_alikes and self.scope != "charges":
            raise ValueError("only charges have look-alikes, so the scope must be charges")
        if "window" in self.model_fields_set and not self.look_alikes:
            raise ValueError("a window is only for dropping look-alikes")
        return self


class BacklogTotal(View):
    scope: Scope
    currency: str
    count: int
    amount: int


class CanceledBacklog(View):
    dry_run: bool
    canceled: int = Field(description="Had not reached the provider, and never will.")
    cancel_requested: int = Field(description="The provider is asked to cancel. A confirmation under way may win.")
    too_late: int = Field(description="Left alone: being captured, processed or refunded at the provider.")
    totals: list[BacklogTotal] = Field(description="Of the first two kinds.")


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
    view = _summary(dropped, request.dry_run)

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


def _summary(dropped: list[Drop], dry_run: bool) -> CanceledBacklog:
    fates: Counter[Fate] = Counter(drop.fate for drop in dropped)
    totals: dict[tuple[Scope, str], BacklogTotal] = {}
    for scope, currency, amount, fate, _ in dropped:
        if fate != "too_late":
            if (scope, currency) not in totals:
                totals[scope, currency] = BacklogTotal(scope=scope, currency=currency, count=0, amount=0)
            totals[scope, currency].count += 1
            totals[scope, currency].amount += amount
    return CanceledBacklog(
        dry_run=dry_run,
        canceled=fates["canceled"],
        cancel_requested=fates["cancel_requested"],
        too_late=fates["too_late"],
        totals=[totals[key] for key in sorted(totals)],
    )
