"""One reconciliation from start to finish, for the command and the schedule alike."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from api.services import Services
from api.workflows.catching_up import catch_up
from ledger.domain.comparing import DIFFERENCES, OUTCOMES, Finding, Kind, Outcome
from ledger.domain.refusals import Refusal, invalid
from ledger.processor.notices import adoption_by_metadata
from ledger.processor.reconciler import Findings, Job, Reconciler
from ledger.providers.stripe.lists import StripeLists
from ledger.restores.forgotten import hold_if_forgotten
from ledger.restores.rules import OUR_CLOCK_DIFFERS
from ledger.service.controls import read_controls
from ledger.service.log import Caller
from projections import reconciliations as results
from projections.balances.keeping import Bookkeeper
from projections.holdings import Holdings
from projections.reconciliations import FindingTotal, FindingView, ReconciliationView


@dataclass(frozen=True, slots=True)
class Run:
    """`adopt` records everything. Without it, a `scheduled` run still records all but other code's payments."""

    actor: str
    start: datetime | None = None
    end: datetime | None = None
    adopt: bool = False
    reference_key: str | None = None
    scheduled: bool = False


async def reconcile(
    services: Services, run: Run, progress: Callable[[int], None] = lambda _: None
) -> ReconciliationView:
    """A provider that does not answer gives a result with the status `failed`, or a refusal during a hold."""
    await catch_up(services)
    database, started_at = services.database, services.log.now()
    end = run.end or started_at
    start = run.start or await _usual_start(services, end)
    if end <= start:
        raise invalid("--to", "must be later than --from. It is exclusive: for one day, give the next")
    await services.provider()  # refuses a key of the wrong mode, before anything is written
    run_id, tally, failure = f"rec_{secrets.token_hex(12)}", _Tally(), None
    await results.begin_reconciliation(database, run_id, started_at, run.scheduled)
    try:
        async for findings in _findings(services, run, start, end):
            if findings:
                views = (FindingView.model_validate(finding, from_attributes=True) for finding in findings)
                await results.add_findings(database, run_id, tally.counts.total(), views)
                tally.add(findings)
                progress(tally.counts.total())
        await catch_up(services)  # the lists may have shown forgotten work
    except Refusal as refusal:
        failure = refusal.detail
    view = ReconciliationView(
        id=run_id,
        status="failed" if failure else "differs" if tally.differences else "agrees",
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
    )
    await results.finish_reconciliation(database, view, run.scheduled)
    return view


async def _findings(services: Services, run: Run, start: datetime, end: datetime) -> AsyncIterator[Findings]:
    settings, record = services.settings, run.adopt or run.scheduled
    holdings = Holdings(services.reader, start, end, await services.store.head())
    reconciler = Reconciler(
        await services.surroundings(),
        StripeLists(await services.provider(), settings.provider_timeout, asyncio.sleep),
        record,
        adoption_by_metadata(run.reference_key or settings.reference_key) if run.adopt else None,
        run.actor,
        _together,
        asyncio.sleep,
        partial(hold_if_forgotten, services.log),
    )
    async for findings in reconciler.theirs(start, end):
        yield findings
    async for charge_ids in holdings.live_charges():
        yield await reconciler.our_charges(charge_ids)
    async for charge_ids in holdings.charges_with_returns():
        yield await reconciler.our_returns(charge_ids, start, end)
    async for entry_ids in holdings.entries():
        yield await reconciler.our_entries(entry_ids)
    if record:
        await Bookkeeper(services.log, services.reader).keep_openings(Caller(run.actor))


async def _together(jobs: Sequence[Job]) -> Findings:
    """Jobs that run together share their trips to the database. A hundred at most, so that live calls get a turn."""
    findings: Findings = []
    for first in range(0, len(jobs), 100):
        for outcome in await asyncio.gather(*(job() for job in jobs[first : first + 100]), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            findings += outcome
    return findings


async def _usual_start(services: Services, end: datetime) -> datetime:
    """Recent days or, after a restore that nobody has resumed yet, all the time that was lost."""
    start, controls = end - timedelta(days=services.settings.reconcile_days), await read_controls(services.store)
    if controls.awaits_resume and controls.restore:
        return min(start, controls.restore.log_ended_at - OUR_CLOCK_DIFFERS)
    return start


class _Tally:
    def __init__(self) -> None:
        self.counts: Counter[Outcome] = Counter()
        self.adopted = 0
        self._totals: dict[tuple[Outcome, Kind, str], FindingTotal] = {}

    @property
    def differences(self) -> int:
        return sum(self.counts[outcome] for outcome in DIFFERENCES)

    def add(self, findings: Findings) -> None:
        for finding in findings:
            self.counts[finding.outcome] += 1
            self.adopted += finding.adopted
            if finding.ours:
                self._total(finding, finding.ours.currency).ours += finding.ours.amount
            if finding.theirs:
                self._total(finding, finding.theirs.currency).theirs += finding.theirs.amount
            if side := finding.theirs or finding.ours:
                self._total(finding, side.currency).count += 1

    def totals(self) -> list[FindingTotal]:
        return sorted(self._totals.values(), key=lambda t: (OUTCOMES.index(t.outcome), t.kind, t.currency))

    def summary(self) -> str:
        counts = ", ".join(f"{self.counts[o]:,} {o.replace('_', ' ')}" for o in OUTCOMES if self.counts[o])
        verdict = "The ledger and the provider differ" if self.differences else "The ledger agrees with the provider"
        return f"{verdict}: {counts or 'nothing to compare'}." + (
            f" Recorded {self.adopted:,}." if self.adopted else ""
        )

    def _total(self, finding: Finding, currency: str) -> FindingTotal:
        key = (finding.outcome, finding.kind, currency)
        if key not in self._totals:
            self._totals[key] = FindingTotal(outcome=key[0], kind=key[1], currency=currency, count=0, ours=0, theirs=0)
        return self._totals[key]
