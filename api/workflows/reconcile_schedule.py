"""One turn of the schedule: open disputes, what an outage left unreconciled, and recent days."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import select

from api.wiring import Services
from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.domain.events.disputes import DisputeRecorded
from ledger.processor.run import PaymentRun
from ledger.store.tables import events
from projections.books.reconciled_periods import uncovered_periods
from projections.books.reconciliations import ReconciliationView

Period = tuple[datetime, datetime]

_LONGEST_PART = timedelta(days=14)
# So that years of history do not keep recent days waiting.
_PARTS_A_TURN = 6
# A list may not yet show what was made in its last moments.
_OVERLAP = timedelta(hours=1)
_DECIDED = ("won", "lost", "warning_closed", "prevented")


async def reconcile_on_schedule(services: Services) -> AsyncIterator[ReconciliationView]:
    """Recent days come last, so that they are what `status` shows."""
    adopt, now = services.settings.adopt, services.log.now()
    await _read_open_disputes(services)
    recent_start = now - timedelta(days=services.settings.reconcile_days)
    holes = await uncovered_periods(services.reader, recent_start, adopt)
    for start, end in parts_of_a_turn(holes, (recent_start, now)):
        yield await reconcile(
            services, ReconciliationRun(None, start, end, adopt, scheduled=True, with_balance=end == now)
        )


def parts_of_a_turn(holes: Sequence[Period], recent: Period) -> list[Period]:
    """The newest parts of the holes, oldest first. One that touches recent days is a single run with them."""
    parts: list[Period] = []
    for number, (start, end) in enumerate(holes):
        # Reaching back from the first hole would move the beginning, and would adopt what is older than the ledger.
        start -= _OVERLAP if number else timedelta()
        while end > start:
            parts.append((max(start, end - _LONGEST_PART), end))
            end -= _LONGEST_PART
    parts = sorted(parts)[-_PARTS_A_TURN:]
    if parts and parts[-1][1] == recent[0]:
        return [*parts[:-1], (parts[-1][0], recent[1])]
    return [*parts, recent]


async def _read_open_disputes(services: Services) -> None:
    """Losing a dispute moves no money, so no period's lists would ever tell of it."""
    context = await services.processor_context()
    disputed = select(events.c.stream).where(events.c.type == DisputeRecorded.stored_as[0]).distinct()
    for (stream,) in await services.database.run(disputed, timeout_seconds=60):
        payment = await services.log.load(stream)
        for charge in payment.charges:
            if any(dispute.status not in _DECIDED for dispute in charge.disputes):
                await PaymentRun(context, payment).look_at_disputes(
                    charge.id
                )  # if unanswered, the next turn asks again
