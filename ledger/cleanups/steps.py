"""Moving a cleanup's items along. Each step is one append, so any number of callers may try the same one."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from ledger.cleanups import rules
from ledger.cleanups.rules import Cleanup
from ledger.domain.events import PaymentEvent
from ledger.domain.events.base import Event
from ledger.domain.events.cleanups import CleanupAdvanced, CleanupFinished, CleanupItem, ItemResult, NamedCharge
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Charge, Payment
from ledger.domain.sending import withdraw
from ledger.domain.values import Failure
from ledger.payments.recording import record
from ledger.payments.repository import PaymentRepository, payment_write
from ledger.refund_limits.streams import RefundLimits, allowance_writes
from ledger.store.records import Append, Write

ACTOR = "cleanup"

# Refunds are reserved this many at a time, so that a cancel has little to take back and no agent's refund is buried.
WINDOW = 200
# A payment with more than this waiting gets no more yet: the append would lose to the worker that is sending them.
_NEARLY_SENT = 8

# Grades items again, and gives the reason for each that is no duplicate now, by its charge's id.
Regrade = Callable[[Cleanup, Sequence[CleanupItem]], Awaitable[Mapping[str, Failure]]]


class _Draft:
    """The payments of some items, as they will be once the events gathered so far are stored."""

    def __init__(self, log: PaymentRepository, payments: dict[str, Payment]) -> None:
        self._now = log.now()
        self._before = payments
        self._events: dict[str, list[PaymentEvent]] = defaultdict(list)
        self.payments = dict(payments)

    @classmethod
    async def of(cls, log: PaymentRepository, items: Iterable[CleanupItem]) -> "_Draft":
        return cls(log, await log.load_many(named.stream for item in items for named in (item.duplicate, item.kept)))

    def charge(self, named: NamedCharge) -> Charge:
        return self.payments[named.stream].charge(named.id)

    def add(self, item: CleanupItem, events: Iterable[PaymentEvent]) -> None:
        for event in events:
            stream = (item.kept if event.charge_id == item.kept.id else item.duplicate).stream
            self._events[stream].append(event)
            self.payments[stream] = evolve_all(self.payments[stream], [event], self._now)

    def writes(self) -> list[Write]:
        return [payment_write(self._before[stream], events, self._now)[1] for stream, events in self._events.items()]


class Overtaken(Exception):
    """Someone else changed the cleanup or one of its payments first. Nothing was written: read it again."""


async def reserve_more(log: PaymentRepository, cleanup: Cleanup, limits: RefundLimits, regrade: Regrade | None) -> None:
    """The refunds count against the limit of whoever applied the cleanup."""
    waiting = Counter(item.duplicate.stream for item in cleanup.at("reserved"))
    items = [item for item in cleanup.not_begun() if waiting[item.duplicate.stream] <= _NEARLY_SENT]
    items = items[: max(WINDOW - waiting.total(), 0)]
    draft, results = await _Draft.of(log, items), []
    # After the draft is read, so that a change to these payments which the grading missed loses the append.
    doubts = await regrade(cleanup, items) if regrade and items else {}
    allowance = await limits.allowance(cleanup.applied_by, log.now()) if items else None
    for item in items:
        payment, doubt = draft.payments[item.duplicate.stream], doubts.get(item.duplicate.id)
        result, events = rules.reserve(cleanup.id, item, payment, draft.charge(item.kept), doubt, cleanup.applied_by)
        if allowance:
            events += allowance.approvals_for(events, cleanup.applied_by)
        draft.add(item, events)
        results.append(result)
    await _record_results(log, cleanup, results, draft, allowance_writes(allowance))


async def follow_refunds(log: PaymentRepository, cleanup: Cleanup, items: Sequence[CleanupItem]) -> None:
    for start in range(0, len(items), WINDOW):
        draft, results = await _Draft.of(log, some := items[start : start + WINDOW]), []
        for item in some:
            before, duplicate = cleanup.results[item.duplicate.id], draft.charge(item.duplicate)
            if (result := rules.follow(before, duplicate)).stage != before.stage:
                draft.add(item, rules.release(cleanup.id, result, duplicate, draft.charge(item.kept)))
                results.append(result)
        await _record_results(log, cleanup, results, draft)


async def withdraw_unsent(log: PaymentRepository, cleanup: Cleanup) -> None:
    items = cleanup.at("reserved", "needs_review")
    payments = await log.load_many(item.duplicate.stream for item in items)
    refund_ids = {cleanup.results[item.duplicate.id].refund_id for item in items}

    def withdrawals(payment: Payment) -> list[PaymentEvent]:
        ours = ((charge, refund) for charge in payment.charges for refund in charge.refunds if refund.id in refund_ids)
        return [event for charge, refund in ours for event in withdraw(charge, refund, rules.CANCELED)]

    # One payment at a time: the processor is racing for the same ones, and would beat a single large append.
    for payment in reversed(payments.values()):
        await record(log, ACTOR, payment, withdrawals)


async def finish(log: PaymentRepository, cleanup: Cleanup) -> None:
    await _append(log, cleanup, CleanupFinished(), [])


async def _record_results(
    log: PaymentRepository, cleanup: Cleanup, results: list[ItemResult], draft: _Draft, more: Sequence[Write] = ()
) -> None:
    if results:
        await _append(log, cleanup, CleanupAdvanced(results=tuple(results)), [*draft.writes(), *more])


async def _append(log: PaymentRepository, cleanup: Cleanup, event: Event, writes: list[Write]) -> None:
    own = Write(cleanup.stream, cleanup.version, [event], None if isinstance(event, CleanupFinished) else cleanup.lane)
    if await log.store.append(Append([*writes, own], ACTOR, log.now())) != "appended":
        raise Overtaken
    cleanup.evolve(event)
