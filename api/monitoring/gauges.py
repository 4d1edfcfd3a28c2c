"""How the ledger stands now, from the same readers as `onceledger status`.

They are called one by one, so that the rest still shows while the reports are being built.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from api.monitoring.health import read_health
from api.wiring import Services
from ledger.alarms.views import ShownAlarmKind, read_alarms
from ledger.domain.events.operations import Scope
from ledger.domain.hold import HoldCause
from ledger.domain.refusals import Refusal
from ledger.store.tables import work
from projections.books.reconciliations import last_reconciliation
from projections.charges.backlog import read_backlog
from projections.duplicates.report import live_groups
from projections.duplicates.rules import Confidence, DuplicateFilter

# With the wait for the projector, this is still within the ten seconds that Prometheus gives a scrape.
_REPORTS_SECONDS = 7


async def read_gauges(services: Services) -> list[Metric]:
    readers = (_health, _lag, _processing, _reports, _reconciliation, _webhooks)
    return [gauge for read in readers for gauge in await read(services)]


async def _health(services: Services) -> list[Metric]:
    health = await read_health(services.store)
    processes: dict[str, float] = {role.role: role.processes for role in health.roles}
    failing: dict[str, float] = {role.role: role.state == "failing" for role in health.roles}
    return [
        _gauges("role_processes", "Processes of the role that were heard from lately.", "role", processes),
        _gauges("role_failing", "1 while a part of the role's work fails or makes no progress.", "role", failing),
        _gauge("cannot_store", "1 while this instance cannot store commands.", bool(health.cannot_store)),
        _gauge("clock_wrong", "1 while clocks disagree, and for 15 minutes after one jumped.", bool(health.clock)),
    ]


async def _lag(services: Services) -> list[Metric]:
    head, lag = await services.store.head(), await services.reader.lag()
    age = _age(services, await services.reader.behind_since(head - lag) if lag else None)
    return [
        _gauge("log_position", "The position of the last event.", head),
        _gauge("projection_lag_events", "Events that the reports have yet to take.", lag),
        _gauge("projection_lag_seconds", "The age of the first of those events.", age),
    ]


async def _processing(services: Services) -> list[Metric]:
    controls = await services.controls.get()
    paused = {scope: scope in controls.pauses for scope in get_args(Scope)}
    raised = {alarm.kind: alarm.count for alarm in await read_alarms(services.store, controls)}
    alarms = {kind: kind in raised for kind in get_args(ShownAlarmKind)}
    counts: dict[str, float] = {kind: raised.get(kind, 0) for kind in get_args(ShownAlarmKind)}
    held = {cause: bool(controls.hold and controls.hold.cause == cause) for cause in get_args(HoldCause)}
    lanes = controls.open_lanes()
    first_due = (select(func.min(work.c.due_at)).where(work.c.lane == lane).scalar_subquery() for lane in lanes)
    (due,) = await services.database.run(select(*first_due))
    overdue = {str(lane): _age(services, due_at) for lane, due_at in zip(lanes, due, strict=True)}
    return [
        _gauges("paused", "1 while the scope is paused.", "scope", paused),
        _gauges("held", "1 while nothing goes out until the ledger has caught up.", "cause", held),
        _gauges("alarm", "1 while the alarm stands.", "kind", alarms),
        _gauges("alarm_size", "What the alarm counts now, while it stands.", "kind", counts),
        _gauges("work_overdue_seconds", "How long work that is due has waited for a worker.", "lane", overdue),
    ]


async def _reports(services: Services) -> list[Metric]:
    """Left out, rather than shown as zero, while the projections are being built or cannot be read."""
    try:
        async with services.reader.snapshot(_REPORTS_SECONDS) as snapshot:
            backlog, groups = await read_backlog(snapshot), await live_groups(snapshot, DuplicateFilter())
    except (Refusal, DBAPIError):
        return []
    duplicates = dict.fromkeys(get_args(Confidence), 0)
    for group in groups:
        duplicates[group.confidence] += len(group.duplicates)
    unsettled_age, unknown_age = (
        _age(services, backlog.oldest_pending_since),
        _age(services, backlog.oldest_unknown_since),
    )
    return [
        _gauge("unsettled_charges", "Charges that are pending or have a pending refund.", backlog.pending),
        _gauge("oldest_unsettled_seconds", "How long the oldest of them has been so.", unsettled_age),
        _gauge("unknown_outcomes", "Those of them with a call that went unanswered.", backlog.unknown_outcomes),
        _gauge("oldest_unknown_seconds", "How long the oldest of those has been pending.", unknown_age),
        _gauge("charges_in_review", "Charges with a review that waits for a person.", backlog.in_review),
        _gauges("duplicate_charges", "Duplicates neither returned nor dismissed.", "confidence", duplicates),
    ]


async def _reconciliation(services: Services) -> list[Metric]:
    if not (last := await last_reconciliation(services.database)):
        return []
    return [
        _gauge("reconciliation_differences", "What the last reconciliation left unexplained.", last.differences),
        _gauge("reconciliation_failed", "1 if it could not finish.", last.status == "failed"),
        _gauge("reconciliation_age_seconds", "How long ago it ended.", _age(services, last.finished_at)),
    ]


async def _webhooks(services: Services) -> list[Metric]:
    endpoints = await services.endpoints.all()
    failing = {endpoint.id: endpoint.state != "ok" for endpoint in endpoints}
    behind = {endpoint.id: endpoint.behind for endpoint in endpoints}
    return [
        _gauges("webhook_failing", "1 while the endpoint is failing or stopped.", "endpoint_id", failing),
        _gauges("webhook_lag_events", "Events not yet tried for the endpoint.", "endpoint_id", behind),
    ]


def _age(services: Services, since: datetime | None) -> float:
    return round(max((services.log.now() - since).total_seconds(), 0), 3) if since else 0


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"onceledger_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"onceledger_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
