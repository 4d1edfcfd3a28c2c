"""The alarm is a stream in the log, so it is raised once however many instances watch."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import structlog
from pydantic import Field

from ledger.domain.alarms import ALARMS_STREAM, AlarmRules, Alarms, decide_alarms, describe, evolve_alarms
from ledger.domain.controls import CONTROLS_STREAM
from ledger.domain.events.alarms import AlarmKind, AlarmRaised
from ledger.domain.events.operations import ProcessingPaused
from ledger.service.controls import read_controls
from ledger.service.log import Log
from ledger.service.views import View
from ledger.store.records import Append, Store, Write

logger = structlog.get_logger()

_ACTOR = "onceledger"


class AlarmView(View):
    kind: AlarmKind
    message: str
    count: int = Field(description="How many charges it had counted when it was raised.")
    charges: list[str] = Field(description="A few of them.")
    paused: bool = Field(description="Whether it holds charges back.")
    raised_at: datetime


async def load_alarms(store: Store) -> Alarms:
    alarms = Alarms()
    for recorded in await store.read_stream(ALARMS_STREAM):
        alarms = evolve_alarms(alarms, recorded.decode(), recorded.occurred_at)
    return alarms


async def read_alarms(store: Store) -> list[AlarmView]:
    """Those that stand now."""
    return [
        AlarmView(
            kind=raised.kind,
            message=describe(raised),
            count=raised.count,
            charges=list(raised.charge_ids),
            paused=raised.paused,
            raised_at=since,
        )
        for raised, since in (await load_alarms(store)).standing.values()
    ]


async def update_alarms(
    log: Log, alarms: Alarms, evidence: Mapping[AlarmKind, Sequence[str]], rules: AlarmRules
) -> None:
    """Does nothing if another instance acted first. Gather the evidence after loading `alarms`, never before."""
    controls = await read_controls(log.store)
    charges_paused = "charges" in controls.pauses
    events = decide_alarms(alarms, evidence, rules, charges_paused)
    if not events:
        return
    pausing = [describe(event) for event in events if isinstance(event, AlarmRaised) and event.paused]
    pause = [ProcessingPaused(scopes=("charges",), reason=f"Alarm: {why}") for why in pausing[:1] if not charges_paused]
    writes = [Write(ALARMS_STREAM, alarms.version, events), Write(CONTROLS_STREAM, controls.version, pause)]
    if await log.store.append(Append(writes, _ACTOR, log.now())) != "appended":
        return
    for event in events:
        if isinstance(event, AlarmRaised):
            logger.error("alarm_raised", code="alarm_raised", detail=describe(event), **event.model_dump())
        else:
            logger.info("alarm_cleared", **event.model_dump())
