"""The alarm is a stream in the log, so it is raised once however many instances watch."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import structlog
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from ledger.alarms.rules import (
    ALARMS_STREAM,
    AlarmRules,
    Alarms,
    Evidence,
    RaisedAlarm,
    decide_alarms,
    describe,
    evolve_alarms,
)
from ledger.controls.commands import read_controls
from ledger.controls.rules import CONTROLS_STREAM, describe_restore
from ledger.domain.events.alarms import AlarmKind, AlarmRaised
from ledger.domain.events.operations import ProcessingPaused
from ledger.service.aggregate import Aggregate
from ledger.service.runner import CommandRunner
from ledger.service.views import View
from ledger.shop_webhooks.deliveries import webhook_endpoints
from ledger.store.database import AnyRow, Database
from ledger.store.postgres import PostgresStore
from ledger.store.records import Append, Store, Write
from ledger.store.tables import alarm_counts

logger = structlog.get_logger()

_ACTOR = "onceledger"
_ALARMS = Aggregate(lambda _: Alarms(), lambda alarms, event, stored: evolve_alarms(alarms, event, stored.occurred_at))
_KEY_LOST = (
    "Webhooks to the shop are stopped, and their events wait: the secret key that encrypted them is missing. "
    "Put it back and restart, or run `onceledger webhooks set-secret`."
)

# The alarm for a restore is kept with the pause, as the resume ends both. That for a lost key is with the endpoints.
ShownAlarmKind = Literal[AlarmKind, "restore", "secret_key"]


class AlarmView(View):
    kind: ShownAlarmKind
    message: str
    count: int = Field(description="What it counts now: charges or, for `look_alikes`, payers.")
    charges: list[str] = Field(description="A few of those that raised it.")
    paused: bool = Field(description="Whether it holds charges back.")
    raised_at: datetime
    first_count: int | None = Field(None, description="What it had counted when it was raised.")
    counted_at: datetime | None = Field(None, description="Seconds ago, unless no projector is running.")


async def load_alarms(store: Store) -> Alarms:
    return await _ALARMS.load(store, ALARMS_STREAM)


async def read_alarms(store: PostgresStore) -> list[AlarmView]:
    """Those that stand now."""
    standing = (await load_alarms(store)).standing
    counts = {row.kind: row for row in await store.database.run(select(alarm_counts))} if standing else {}
    alarms = [_view(alarm, counts.get(kind)) for kind, alarm in standing.items()]
    controls = await read_controls(store)
    if controls.awaits_resume and (restore := controls.restore) and (since := controls.restored_at):
        message = describe_restore(restore)
        alarms.append(
            AlarmView(
                kind="restore", message=message, count=restore.forgotten, charges=[], paused=True, raised_at=since
            )
        )
    locked_at = webhook_endpoints.c.locked_at
    ((count, locked_since),) = await store.database.run(select(func.count(locked_at), func.min(locked_at)))
    if count:
        alarms.append(
            AlarmView(
                kind="secret_key", message=_KEY_LOST, count=count, charges=[], paused=False, raised_at=locked_since
            )
        )
    return alarms


def _view(alarm: RaisedAlarm, counted: AnyRow | None) -> AlarmView:
    raised, since = alarm
    is_later = counted and counted.counted_at >= since
    _, count, at_least, counted_at = counted if counted and is_later else (None, raised.count, False, since)
    return AlarmView(
        kind=raised.kind,
        message=describe(raised.kind, count, at_least),
        count=count,
        charges=list(raised.charge_ids),
        paused=raised.paused,
        raised_at=since,
        first_count=raised.count,
        counted_at=counted_at,
    )


async def record_counts(database: Database, evidence: Mapping[AlarmKind, Evidence], now: datetime) -> None:
    for kind, found in evidence.items():
        counted = {"count": len(found.charge_ids), "at_least": found.at_least, "counted_at": now}
        new = insert(alarm_counts).values(kind=kind, **counted)
        await database.run(new.on_conflict_do_update(index_elements=[alarm_counts.c.kind], set_=counted))


async def update_alarms(
    log: CommandRunner, alarms: Alarms, evidence: Mapping[AlarmKind, Evidence], rules: AlarmRules
) -> None:
    """Does nothing if another instance acted first. Gather the evidence after loading `alarms`, never before."""
    controls = await read_controls(log.store)
    events = decide_alarms(alarms, evidence, rules, "charges" in controls.pauses)
    if not events:
        return
    # Also beside a pause that stands, so that a resume from before the alarm does not lift it.
    pausing = [describe(e.kind, e.count) for e in events if isinstance(e, AlarmRaised) and e.paused]
    pause = [ProcessingPaused(scopes=("charges",), reason=f"Alarm: {why}") for why in pausing[:1]]
    writes = [Write(ALARMS_STREAM, alarms.version, events), Write(CONTROLS_STREAM, controls.version, pause)]
    if await log.store.append(Append(writes, _ACTOR, log.now())) != "appended":
        return
    for event in events:
        if isinstance(event, AlarmRaised):
            logger.error(
                "alarm_raised", code="alarm_raised", detail=describe(event.kind, event.count), **event.model_dump()
            )
        else:
            logger.info("alarm_cleared", **event.model_dump())
