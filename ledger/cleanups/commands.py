"""The commands for a cleanup: plan, apply, cancel."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from ledger.cleanups import rules
from ledger.cleanups.apologies.rules import APOLOGIES_PREFIX, Apologies
from ledger.cleanups.rules import Cleanup
from ledger.cleanups.steps import Overtaken, follow_refunds, withdraw_unsent
from ledger.cleanups.streams import load_apologies, load_cleanup
from ledger.cleanups.views import cleanup_view
from ledger.domain.events.base import Event
from ledger.domain.events.cleanups import (
    CleanupItem,
    CleanupItemsListed,
    CleanupPlanned,
    Criteria,
    LeftOut,
    PassedOver,
)
from ledger.payments.repository import PaymentRepository
from ledger.service.runner import Answer, Caller, Plan
from ledger.store.records import Write

# Keeps each event small enough for a webhook or a page of the log.
_ITEMS_AN_EVENT = 100
_USUAL = Criteria()


async def record_plan(
    log: PaymentRepository,
    caller: Caller,
    cleanup_id: str,
    items: Sequence[CleanupItem],
    left_out: Sequence[LeftOut] = (),
    criteria: Criteria = _USUAL,
    can_mail: bool = False,
    passed_over: Sequence[PassedOver] = (),
) -> Answer:
    totals = rules.totals_of((item.amount, item.currency) for item in items)
    planned = CleanupPlanned(
        cleanup_id=cleanup_id, criteria=criteria, totals=tuple(totals), passed_over=tuple(passed_over)
    )
    parts = (slice(n, n + _ITEMS_AN_EVENT) for n in range(0, max(len(items), len(left_out)), _ITEMS_AN_EVENT))
    listed = [CleanupItemsListed(items=tuple(items[part]), left_out=tuple(left_out[part])) for part in parts]

    async def plan() -> Plan:
        cleanup = Cleanup(planned, log.now(), caller.actor)
        for event in listed:
            cleanup.evolve(event)
        answer = _answer(201, cleanup, Apologies(APOLOGIES_PREFIX + cleanup_id), can_mail)
        return Plan([Write(cleanup.stream, 0, [planned, *listed])], answer, at=cleanup.created_at)

    return await log.command(caller, plan)


async def apply_cleanup(
    log: PaymentRepository, caller: Caller, cleanup_id: str, can_mail: bool = False, reason: str | None = None
) -> Answer:
    """Gives the cleanup a work row. A worker does the rest."""
    return await _change(log, caller, cleanup_id, lambda cleanup: rules.apply(cleanup, reason), can_mail)


async def cancel_cleanup(log: PaymentRepository, caller: Caller, cleanup_id: str, can_mail: bool = False) -> Answer:
    """Once this returns, no refund of the cleanup that was still unsent will be sent."""
    answer = await _change(log, caller, cleanup_id, rules.cancel, can_mail)
    # A worker would do the same, but perhaps not before another had sent some.
    cleanup = await load_cleanup(log.store, cleanup_id)
    await withdraw_unsent(log, cleanup)
    with suppress(Overtaken):
        await follow_refunds(log, cleanup, cleanup.at("reserved", "needs_review"))
    return answer


async def _change(
    log: PaymentRepository, caller: Caller, cleanup_id: str, decide: Callable[[Cleanup], list[Event]], can_mail: bool
) -> Answer:
    async def plan() -> Plan:
        cleanup = await load_cleanup(log.store, cleanup_id)
        version, events = cleanup.version, decide(cleanup)
        for event in events:
            cleanup.evolve(event)
        answer = _answer(202, cleanup, await load_apologies(log.store, cleanup_id), can_mail)
        return Plan([Write(cleanup.stream, version, events, cleanup.lane)] if events else [], answer)

    return await log.command(caller, plan)


def _answer(status: int, cleanup: Cleanup, apologies: Apologies, can_mail: bool) -> Answer:
    return Answer.of(status, cleanup_view(cleanup, apologies, can_mail), f"/v1/cleanups/{cleanup.id}")
