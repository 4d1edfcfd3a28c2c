"""How the ledger stands, for the command line, the console, metrics and deploy pipelines alike."""

from datetime import datetime, timedelta

from pydantic import Field
from sqlalchemy.exc import DBAPIError

from api.monitoring.health import ServiceHealth, read_health
from api.presenting.display import local_time
from api.wiring import Services
from ledger.alarms.views import AlarmView, read_alarms
from ledger.backlog.views import BacklogTotal
from ledger.controls.flags import FLAGS
from ledger.controls.freeze import frozen_until
from ledger.controls.streams import read_controls
from ledger.controls.views import FlagView, PausesView, flag_view, pauses_view
from ledger.domain.events.operations import Mode
from ledger.domain.refusals import Refusal
from ledger.reconciling.views import ReconciliationView
from ledger.service.views import View
from ledger.store.inbox import WaitingWebhooks, waiting_webhooks
from projections.books.reconciliations import last_reconciliation
from projections.charges.backlog import Backlog, read_backlog
from projections.charges.flags import Comparison, compare_flag
from projections.cleanups.reading import running_cleanups
from projections.duplicates.recent import RecentDuplicates, recent_duplicates
from projections.duplicates.trend import Trend, read_extras, trend_of
from projections.duplicates.waiting import LookAlikes, read_look_alikes
from projections.engine.reader import Page, Report, describe_failure

UNKNOWN_TOO_LONG_SECONDS = 300
_REPORTS_SECONDS = 10

LOST_BY_A_RESTORE = (
    "The provider cannot give back later cancellations, key revocations, erasures, removed endpoints or pauses. "
    "Check that none is missing, and that no other copy of this ledger is running."
)


class Figures(Report):
    """What comes from the reports. If they cannot be read, it is null, and `reports_trouble` says why."""

    backlog: Backlog | None = None
    projection_lag: int = Field(description="Events that the reports had yet to take when this was asked.")
    duplicates: RecentDuplicates | None = None
    trend: Trend | None = Field(None, description="Is it still happening? Those made lately, refunded or not.")
    reports_trouble: str | None = Field(None, description="Why `backlog`, `duplicates` and `trend` are null.")


class Status(ServiceHealth, PausesView, Figures):
    mode: Mode
    frozen_until: datetime | None
    alarms: list[AlarmView]
    reconciliation: ReconciliationView | None = Field(description="The last one.")
    cleanups: list[str] = Field(description="The ids of those that are running.")
    webhooks: WaitingWebhooks = Field(description="The provider's, that have come and are yet to be followed.")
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
    """Answers whenever the log can be read."""
    health, controls = await read_health(services.store), await read_controls(services.store)
    return Status(
        **dict(health),
        **dict(pauses_view(controls)),
        **dict(await _read_figures(services)),
        mode=services.mode,
        frozen_until=_frozen_until(services),
        alarms=await read_alarms(services.store, controls),
        reconciliation=await last_reconciliation(services.database),
        cleanups=await running_cleanups(services.database),
        webhooks=await waiting_webhooks(services.database),
        flags=[view for name in FLAGS if (view := flag_view(controls, name)).percent],
    )


async def _read_figures(services: Services) -> Figures:
    try:
        lag = await services.reader.lag()
        async with services.reader.snapshot(_REPORTS_SECONDS, catch_up_seconds=_REPORTS_SECONDS) as snapshot:
            now = services.log.now()
            return Figures(
                backlog=await read_backlog(snapshot),
                projection_lag=lag,
                duplicates=await recent_duplicates(snapshot, now),
                trend=trend_of(await read_extras(snapshot, now), now),
                position=snapshot.position,
                stale=snapshot.stale,
            )
    except (Refusal, DBAPIError) as error:
        trouble = describe_failure(error)
        return Figures(reports_trouble=trouble, projection_lag=await services.store.head(), position=0, stale=True)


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
    if status.hold:
        reasons.append(status.hold.message)
    if status.frozen_until:
        reasons.append(f"Changes are frozen until {local_time(status.frozen_until, zone)}.")
    if status.stale:
        reasons.append("The reports are behind the log, so unknown outcomes cannot be counted.")
    since = status.backlog and status.backlog.oldest_unknown_since
    if status.backlog and since and services.log.now() - since >= timedelta(seconds=unknown_seconds):
        count = status.backlog.unknown_outcomes
        reasons.append(f"Outcomes are unknown: {count:,}, the oldest since {local_time(since, zone)}.")
    return DeployCheck(safe=not reasons, reasons=reasons)


def _frozen_until(services: Services) -> datetime | None:
    now = services.log.now()
    until = frozen_until(services.settings.freeze, now.astimezone(services.settings.timezone))
    return until and until.astimezone(now.tzinfo)
