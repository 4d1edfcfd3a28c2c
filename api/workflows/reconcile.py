"""Reconciling from start to finish: one period, a turn of the schedule, or the open months before a close."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from api.wiring import Services
from api.workflows.closing import open_months
from ledger.books.streams import read_bookkeeping
from ledger.controls.streams import read_controls
from ledger.domain.refusals import Refusal, invalid
from ledger.processor.inbox import adoption_by_metadata
from ledger.providers.background import in_background
from ledger.providers.lists import RecordSource
from ledger.providers.registry import dashboard_url
from ledger.reconciling import results
from ledger.reconciling.balance import balance_after, compare_balances, currencies_before
from ledger.reconciling.period import PeriodCheck
from ledger.reconciling.reconciler import Reconciler, all_at_once
from ledger.reconciling.requests import ReconcileRequest
from ledger.reconciling.rules import OUTCOMES, Finding, Findings
from ledger.reconciling.schedule import parts_of_a_turn, read_open_disputes
from ledger.reconciling.tally import FindingTally
from ledger.reconciling.views import FindingView, MovementView, ReconciliationView
from ledger.restores.forgotten import hold_if_forgotten
from ledger.restores.rules import OUR_CLOCK_DIFFERS
from ledger.service.runner import Caller
from ledger.store.schema import UnusableDatabase
from projections.books.ledger_side import LedgerSide
from projections.books.reconciled_periods import covered_since, uncovered_periods
from projections.event_index.actions import OWN_ACTORS

# Of those that reach no further back. Only steady imports outlast this.
_MOST_ROUNDS = 24


@dataclass(frozen=True, slots=True)
class ReconciliationRun:
    """`adopt` records everything. Without it, a `scheduled` run still records all but other code's payments."""

    person: str | None  # who asked, unless the schedule did
    start: datetime | None = None
    end: datetime | None = None
    adopt: bool = False
    reference_key: str | None = None
    scheduled: bool = False
    with_balance: bool = True  # which takes a list of every entry since the period's end

    @property
    def actor(self) -> str:
        """Only its actor tells a person's run from the service's, so the two never share one."""
        return f"{self.person} (person)" if self.person in OWN_ACTORS else self.person or "reconciler"


async def reconcile(
    services: Services, run: ReconciliationRun, progress: Callable[[int], None] = lambda _: None
) -> ReconciliationView:
    """A provider that does not answer gives a result with the status `failed`, or a refusal during a hold."""
    await services.catch_up()
    database, started_at = services.database, services.log.now()
    end = run.end or started_at
    start = run.start or await _usual_start(services, end)
    if end <= start:
        raise invalid("--to", "must be later than --from. It is exclusive: for one day, give the next")
    await services.provider()  # refuses a key of the wrong mode, before anything is written
    run_id, tally, failure = f"rec_{secrets.token_hex(12)}", FindingTally(), None
    await results.begin_reconciliation(database, run_id, started_at, run.scheduled)
    try:
        with in_background():
            async for findings in _findings(services, run, start, end, tally):
                if findings:
                    views = (_view(finding, services.mode) for finding in findings)
                    await results.add_findings(database, run_id, tally.counts.total(), views)
                    tally.add(findings)
                    progress(tally.counts.total())
        await services.catch_up()  # the lists may have shown forgotten work
    except Refusal as refusal:
        failure = refusal.detail
    view = ReconciliationView(
        id=run_id,
        status="failed" if failure else tally.status(),
        summary=failure or tally.summary(),
        start=start,
        end=end,
        adopt=run.adopt,
        actor=run.actor,
        started_at=started_at,
        finished_at=services.log.now(),
        position=await services.store.head(),
        differences=tally.differences,
        adopted=tally.adopted,
        counts={outcome: tally.counts[outcome] for outcome in OUTCOMES},
        totals=tally.totals(),
        books_position=tally.books_position,
        movements=[MovementView.model_validate(movement, from_attributes=True) for movement in tally.movements],
        with_balance=run.with_balance,
        balances=tally.balances,
        lacks_history=tally.lacks_history,
    )
    await results.finish_reconciliation(database, view, run.scheduled)
    return view


async def reconcile_on_schedule(services: Services) -> AsyncIterator[ReconciliationView]:
    """One turn: open disputes, what an outage left unreconciled, and last recent days, which `status` then shows."""
    adopt, now = services.settings.adopt, services.log.now()
    with in_background():
        await read_open_disputes(services.database, await services.processor_context())
    recent_start = now - timedelta(days=services.settings.reconcile_days)
    holes = await uncovered_periods(services.reader, recent_start, adopt)
    for start, end in parts_of_a_turn(holes, (recent_start, now)):
        yield await reconcile(
            services, ReconciliationRun(None, start, end, adopt, scheduled=True, with_balance=end == now)
        )


async def reconcile_months(
    services: Services, request: ReconcileRequest, zone: ZoneInfo, progress: Callable[[int], None] = lambda _: None
) -> str | None:
    """A month at a time, recording what the schedule would. Returns why it could not finish, if so."""
    adopt, again = services.settings.adopt, request.again
    rounds, earliest = 0, request.until
    while (rounds := rounds + 1) <= _MOST_ROUNDS:
        months = await open_months(services, request.until, zone)
        due = [m for m in months if not m.run or (again and (m.differences or m.end == request.until))]
        if not due:
            return None
        if due[0].start < earliest:  # a run may bring in older payments, whose months then need one too
            rounds, earliest = 0, due[0].start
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


async def _findings(
    services: Services, run: ReconciliationRun, start: datetime, end: datetime, tally: FindingTally
) -> AsyncIterator[Findings]:
    settings, record = services.settings, run.adopt or run.scheduled
    began, reference_key = services.log.now(), run.reference_key or settings.reference_key
    records = await services.provider_records()
    ours = LedgerSide(services.reader, await services.store.head())
    reconciler = Reconciler(
        await services.processor_context(),
        records,
        record,
        adoption_by_metadata(reference_key) if run.adopt else None,
        run.actor,
        all_at_once,
        asyncio.sleep,
        partial(hold_if_forgotten, services.log),
        reference_key,
    )
    async for findings in reconciler.theirs(start, end):
        yield findings
    async for charge_ids in ours.live_charges(start, end):
        yield await reconciler.our_charges(charge_ids)
    async for charge_ids in ours.charges_with_returns(start, end):
        yield await reconciler.our_refunds_and_disputes(charge_ids, start, end)
    books = LedgerSide(services.reader, await services.store.head())
    async for findings in reconciler.period.check(books, start, end):
        yield findings
    tally.books_position, tally.movements = books.position, reconciler.period.movements()
    if record:
        await services.bookkeeper.keep_openings(Caller(run.actor))
    if run.with_balance:
        yield await _check_balances(services, records, reconciler.period, began, end, tally)


async def _check_balances(
    services: Services, records: RecordSource, period: PeriodCheck, began: datetime, end: datetime, tally: FindingTally
) -> Findings:
    theirs = await balance_after(period, records, began)
    openings = (await read_bookkeeping(services.store)).openings
    opened = {currency for currency, opening in openings.items() if opening.at < end}
    since = await covered_since(services.reader, period.start, services.settings.adopt)
    uncovered = await currencies_before(records, since)
    findings: Findings = []
    if theirs is not None:
        brought_forward = Counter(period.earlier)
        brought_forward.update(await LedgerSide(services.reader, await services.store.head()).opening_balances(end))
        complete = opened if uncovered else None
        tally.balances, findings = compare_balances(theirs, brought_forward, period.movements(), complete, end)
        if uncovered:
            uncovered = {balance.currency for balance in tally.balances if balance.ours != balance.theirs}
    tally.lacks_history = sorted(uncovered - opened)
    tally.has_read_balance = theirs is not None
    return findings


def _view(finding: Finding, mode: str) -> FindingView:
    view = FindingView.model_validate(finding, from_attributes=True)
    if mode != "sandbox":
        view.provider_url = dashboard_url(finding.provider_payment_id, finding.provider_id, live=mode == "live")
    return view


async def _usual_start(services: Services, end: datetime) -> datetime:
    """Recent days or, after a restore that nobody has resumed yet, all the time that was lost."""
    start, controls = end - timedelta(days=services.settings.reconcile_days), await read_controls(services.store)
    if controls.awaits_resume and controls.restore:
        return min(start, controls.restore.log_ended_at - OUR_CLOCK_DIFFERS)
    return start
