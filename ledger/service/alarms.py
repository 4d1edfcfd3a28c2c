"""The alarm is a stream in the log, so it is raised once however many instances watch."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

import structlog
from pydantic import Field
from sqlalchemy import func, select

from ledger.domain.alarms import ALARMS_STREAM, AlarmRules, Alarms, decide_alarms, describe, evolve_alarms
from ledger.domain.controls import CONTROLS_STREAM, describe_restore
from ledger.domain.events.alarms import AlarmKind, AlarmRaised
from ledger.domain.events.operations import ProcessingPaused
from ledger.service.controls import read_controls
from ledger.service.log import Log
from ledger.service.views import View
from ledger.store.postgres import PostgresStore
from ledger.store.records import Append, Store, Write
from ledger.webhooks.deliveries import webhook_endpoints

logger = structlog.get_logger()

_ACTOR = "onceledger"
_KEY_LOST = (
    "Webhooks to the shop are stopped, and their events wait: the secret key that encrypted them is missing. "
    "Put it back and restart, or run `onceledger webhooks set-secret`."
)

# The alarm for a restore is kept with the pause, as the resume ends both. That for a lost key is with the endpoints.
ShownAlarmKind = Literal[AlarmKind, "restore", "secret_key"]


class AlarmView(View):
    kind: ShownAlarmKind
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


async def read_alarms(store: PostgresStore) -> list[AlarmView]:
    """Those that stand now."""
    alarms = [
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
