"""Takes a cleanup as far as it can go now, and says when to come back. Its refunds are sent like any other."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto

import structlog

from ledger.cleanups import steps
from ledger.cleanups.rules import CLEANUP_PREFIX, Cleanup
from ledger.cleanups.streams import load_cleanup
from ledger.domain.refusals import Code, Refusal
from ledger.payments.repository import PaymentRepository
from ledger.refund_limits.streams import RefundLimits
from ledger.store.records import Lease, Release

logger = structlog.get_logger()

_SHORTEST_REST_SECONDS = 0.25
_LONGEST_REST_SECONDS = 10
# A visit reads the whole plan, so a large one is visited less often.
_REST_SECONDS_AN_ITEM = 0.0002


class Mail(Enum):
    NONE_OWED = auto()
    MOVING = auto()
    WAITING = auto()


Apologise = Callable[[Cleanup], Awaitable[Mail]]


async def advance_cleanup(
    log: PaymentRepository,
    lease: Lease,
    limits: RefundLimits,
    apologise: Apologise | None = None,
    regrade: steps.Regrade | None = None,
) -> None:
    """Safe to run at any time, any number of times, with or without the lease."""
    cleanup = await load_cleanup(log.store, lease.subject.removeprefix(CLEANUP_PREFIX))
    try:
        moved = cleanup.lane is not None and await _visit(log, cleanup, limits, apologise, regrade)
    except steps.Overtaken:
        moved = True
    tries = 0 if moved else lease.tries + 1
    rest = min(_SHORTEST_REST_SECONDS * 1.5 ** min(tries, 20), _LONGEST_REST_SECONDS)
    rest *= 1 + len(cleanup.items) * _REST_SECONDS_AN_ITEM / _SHORTEST_REST_SECONDS
    await log.store.release(Release(cleanup.stream, cleanup.version, cleanup.lane, rest, tries))


async def _visit(
    log: PaymentRepository,
    cleanup: Cleanup,
    limits: RefundLimits,
    apologise: Apologise | None,
    regrade: steps.Regrade | None,
) -> bool:
    """Whether enough moved to come back soon. Refunds that go one at a time would otherwise cost a visit each."""
    version, before, waiting = cleanup.version, dict(cleanup.results), len(cleanup.at("reserved"))
    if cleanup.canceled:
        await steps.withdraw_unsent(log, cleanup)
    await steps.follow_refunds(log, cleanup, cleanup.at("reserved"))
    try:
        await steps.reserve_more(log, cleanup, limits, regrade)
    except Refusal as refusal:
        if refusal.code is not Code.REPORTS_BEHIND:
            raise
        logger.warning("cleanup_waits_for_reports", cleanup=cleanup.id)
    if cleanup.version == version:
        # There may be thousands of these, and they change slowly.
        await steps.follow_refunds(log, cleanup, cleanup.at("pending", "needs_review"))
    mail = await apologise(cleanup) if apologise else Mail.NONE_OWED
    if mail is Mail.NONE_OWED and not cleanup.unsettled():
        await steps.finish(log, cleanup)
    moved = sum(result is not before.get(name) for name, result in cleanup.results.items())
    return moved > waiting // 8 or mail is Mail.MOVING
