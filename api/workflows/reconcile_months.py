"""Reconciling the open months before a close, for the command and the worker alike."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

from api.wiring import Services
from api.workflows.closing import open_months
from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.domain.refusals import Refusal
from ledger.reconciling.requests import ReconcileRequest
from ledger.store.schema import UnusableDatabase

# A month's run may bring in older payments, whose months then need one too. Only steady imports outlast this.
_MOST_ROUNDS = 24


async def reconcile_months(
    services: Services, request: ReconcileRequest, zone: ZoneInfo, progress: Callable[[int], None] = lambda _: None
) -> str | None:
    """A month at a time, recording what the schedule would. Returns why it could not finish, if so."""
    adopt, again = services.settings.adopt, request.again
    for _ in range(_MOST_ROUNDS):
        months = await open_months(services, request.until, zone)
        due = [m for m in months if not m.run or (again and (m.differences or m.end == request.until))]
        if not due:
            return None
        for month in due:
            is_last = month.end == request.until
            run = ReconciliationRun(
                request.actor, month.start, month.end, adopt, scheduled=not adopt, with_balance=is_last
            )
            try:
                result = await reconcile(services, run, progress)
            except (Refusal, UnusableDatabase) as refusal:
                return str(refusal)
            if result.status == "failed":
                return result.summary
        again = False
    return "Its postings kept changing, as they do during an import."
