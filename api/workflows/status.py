"""How the ledger stands, for the command line, the console, metrics and deploy pipelines alike."""

from datetime import datetime, timedelta

from pydantic import Field

from api.presenting.display import local_time
from api.wiring import Services
from ledger.alarms.views import AlarmView, read_alarms
from ledger.backlog.views import BacklogTotal
from ledger.controls.flags import FLAGS
from ledger.controls.freeze import frozen_until
from ledger.controls.streams import read_controls
from ledger.controls.views import FlagView, PausesView, flag_view, pauses_view
from ledger.domain.events.operations import Mode
from ledger.reconciling.results import ReconciliationView
from ledger.service.views import View
from projections.books.reconciliations import last_reconciliation
from projections.charges.backlog import Backlog, read_backlog
from projections.charges.flags import Comparison, compare_flag
from projections.cleanups.reading import running_cleanups
from projections.duplicates.recent import RecentDuplicates, recent_duplicates
from projections.duplicates.trend import Trend, read_extras, trend_of
from projections.duplicates.waiting import LookAlikes, read_look_alikes
from projections.engine.reader import Page, Report

UNKNOWN_TOO_LONG_SECONDS = 300

LOST_BY_A_RESTORE = (
    "The provider cannot give back later cancellations, key revocations, erasures, removed endpoints or pauses. "
    "Check that none is missing, and that no other copy of this ledger is running."
)


class Status(PausesView, Report):
    mode: Mode
    frozen_until: datetime | None
    backlog: Backlog
    projection_lag: int = Field(description="Events that the reports had yet to take when this was asked.")
    alarms: list[AlarmView]
    duplicates: RecentDuplicates
    trend: Trend = Field(description="Is it still happening? Those that were made lately, refunded or not.")
    reconciliation: ReconciliationView | None = Field(description="The last one.")
    cleanups: list[str] = Field(description="The ids of those that are running.")
    flags: list[FlagView] = Field(description="Those that are on.")


class Processing(LookAlikes, PausesView, Report):
    waiting: list[BacklogTotal]


class ComparedFlag(FlagView):
    comparison: Comparison | None = Field(description="Over the latest spell with this value on. Null if never on.")


class FlagsPage(Page[ComparedFlag]):
    frozen_until: datetime | None


class DeployCheck(View):
    safe: bool
    reasons: list[str]


async def read_status(services: Services) -> Status:
    lag, controls = await services.reader.lag(), await read_controls(services.store)
    async with services.reader.snapshot() as snapshot:
        now = services.log.now()
        backlog, duplicates = await read_backlog(snapshot), await recent_duplicates(snapshot, now)
        trend = trend_of(await read_extras(snapshot, now), now)
    return Status(
        **dict(pauses_view(controls)),
        mode=services.mode,
        frozen_until=_frozen_until(services),
        backlog=backlog,
        projection_lag=lag,
        alarms=await read_alarms(services.store, controls),
        duplicates=duplicates,
        trend=trend,
        reconciliation=await last_reconciliation(services.database),
        cleanups=await running_cleanups(services.database),
        flags=[view for name in FLAGS if (view := flag_view(controls, name)).percent],
        position=snapshot.position,
        stale=snapshot.stale,
    )


async def read_processing(services: Services) -> Processing:
    pauses = pauses_view(await read_controls(services.store))
    async with services.reader.snapshot() as snapshot:
        return Processing(
            **dict(pauses),
            **dict(await read_look_alikes(snapshot)),
            waiting=(await read_backlog(snapshot)).waiting,
            position=snapshot.position,
            stale=snapshot.stale,
        )


async def read_flags(services: Services) -> FlagsPage:
    controls, flags = await read_controls(services.store), []
    async with services.reader.snapshot() as snapshot:
        for name in FLAGS:
            flag, comparison = controls.flags.get(name), None
            if flag and flag.trial_began:
                comparison = await compare_flag(snapshot, name, flag.trial_began, flag.trial_ended)
            flags.append(ComparedFlag(**dict(flag_view(controls, name)), comparison=comparison))
    return FlagsPage(data=flags, frozen_until=_frozen_until(services), position=snapshot.position, stale=snapshot.stale)


async def check_deploy(services: Services, unknown_seconds: float = UNKNOWN_TOO_LONG_SECONDS) -> DeployCheck:
    status, zone = await read_status(services), services.settings.timezone
    reasons = [f"{pause.scope.capitalize()} are paused by {pause.actor}: {pause.reason}" for pause in status.pauses]
    if status.frozen_until:
        reasons.append(f"Changes are frozen until {local_time(status.frozen_until, zone)}.")
    since = status.backlog.oldest_unknown_since
    if since and services.log.now() - since >= timedelta(seconds=unknown_seconds):
        count = status.backlog.unknown_outcomes
        reasons.append(f"Outcomes are unknown: {count:,}, the oldest since {local_time(since, zone)}.")
    return DeployCheck(safe=not reasons, reasons=reasons)


def _frozen_until(services: Services) -> datetime | None:
    now = services.log.now()
    until = frozen_until(services.settings.freeze, now.astimezone(services.settings.timezone))
    return until and until.astimezone(now.tzinfo)
