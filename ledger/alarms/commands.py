"""Raising and clearing alarms."""

from collections.abc import Mapping
from datetime import datetime

import structlog
from sqlalchemy.dialects.postgresql import insert

from ledger.alarms.rules import (
    ALARMS_STREAM,
    AlarmRules,
    Alarms,
    Evidence,
    decide_alarms,
    describe,
)
from ledger.controls.rules import CONTROLS_STREAM
from ledger.controls.streams import read_controls
from ledger.domain.events.alarms import AlarmKind, AlarmRaised
from ledger.domain.events.operations import SERVICE_ACTOR, ProcessingPaused
from ledger.service.runner import CommandRunner
from ledger.store.database import Database
from ledger.store.records import Append, Write
from ledger.store.tables import alarm_counts

logger = structlog.get_logger()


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
    if await log.store.append(Append(writes, SERVICE_ACTOR, log.now())) != "appended":
        return
    for event in events:
        if isinstance(event, AlarmRaised):
            logger.error(
                "alarm_raised", code="alarm_raised", detail=describe(event.kind, event.count), **event.model_dump()
            )
        else:
            logger.info("alarm_cleared", **event.model_dump())
