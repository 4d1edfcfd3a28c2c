"""Reading and changing the pause and the flags."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, StrictBool

from ledger.domain.controls import CONTROLS_STREAM, Controls, Reach, evolve_controls, scopes_of
from ledger.domain.events.base import Event
from ledger.domain.events.operations import ProcessingPaused, ProcessingResumed, Scope
from ledger.domain.flags import FLAGS, change_flag
from ledger.domain.freeze import frozen_until
from ledger.service.log import Answer, Caller, Log, Plan
from ledger.service.recent import until_everyone_knows
from ledger.service.requests import Body, Name, Reason
from ledger.service.views import View
from ledger.store.records import Store, Write


class PauseRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "Customers report double charges"}]})

    scope: Reach = Field("charges", description="`charges` leaves refunds running, so that a cleanup can go on.")
    reason: Reason


class ResumeRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The retry job is fixed"}]})

    scope: Reach = "all"
    reason: Reason | None = None


class FlagChange(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"value": 10, "percent": 5, "reason": "Fail faster"}]})

    value: Annotated[float, Field(strict=True)] | Name | None = Field(None, description="By default, as it is.")
    percent: int = Field(strict=True, ge=0, le=100, description="Of references. 0 turns the flag off.")
    reason: Reason
    override_freeze: StrictBool = False


class PauseView(View):
    scope: Scope
    reason: str
    actor: str
    since: datetime


class PausesView(View):
    paused: bool = Field(description="Whether any scope is.")
    pauses: list[PauseView]


class FlagView(View):
    name: str
    description: str
    value: str | None = None
    percent: int = 0
    reason: str | None = None
    actor: str | None = None
    since: datetime | None = None


async def read_controls(store: Store) -> Controls:
    controls = Controls()
    for recorded in await store.read_stream(CONTROLS_STREAM):
        controls = evolve_controls(controls, recorded.decode(), recorded.actor, recorded.occurred_at)
    return controls


async def pause(
    log: Log, caller: Caller, request: PauseRequest, spread: Callable[[], Awaitable[None]] = until_everyone_knows
) -> Answer:
    """Once this returns, no process begins a call that moves money in the scope."""
    paused = ProcessingPaused(scopes=scopes_of(request.scope), reason=request.reason)
    answer = await _change(log, caller, lambda _: [paused], pauses_view)
    await spread()
    return answer


async def resume(log: Log, caller: Caller, request: ResumeRequest) -> Answer:
    def lift(controls: Controls) -> list[Event]:
        scopes = tuple(scope for scope in scopes_of(request.scope) if scope in controls.pauses)
        return [ProcessingResumed(scopes=scopes, reason=request.reason)] if scopes else []

    return await _change(log, caller, lift, pauses_view)


async def set_flag(log: Log, caller: Caller, name: str, change: FlagChange, freeze: str, zone: ZoneInfo) -> Answer:
    """Once this returns, every process gives new charges the new setting."""

    def turn(controls: Controls) -> list[Event]:
        frozen = frozen_until(freeze, log.now().astimezone(zone))
        current = controls.flags.get(name)
        return [change_flag(name, current, change.value, change.percent, change.reason, frozen, change.override_freeze)]

    answer = await _change(log, caller, turn, lambda controls: flag_view(controls, name))
    await until_everyone_knows()
    return answer


def pauses_view(controls: Controls) -> PausesView:
    pauses = [
        PauseView(scope=scope, reason=pause.reason, actor=pause.actor, since=pause.since)
        for scope, pause in sorted(controls.pauses.items())
    ]
    return PausesView(paused=bool(pauses), pauses=pauses)


def flag_view(controls: Controls, name: str) -> FlagView:
    flag = controls.flags.get(name)
    state = {field: getattr(flag, field) for field in ("value", "percent", "reason", "actor", "since") if flag}
    return FlagView(name=name, description=FLAGS[name].description, **state)


async def _change(
    log: Log, caller: Caller, decide: Callable[[Controls], list[Event]], view: Callable[[Controls], View]
) -> Answer:
    async def plan() -> Plan:
        after = before = await read_controls(log.store)
        events, now = decide(before), log.now()
        for event in events:
            after = evolve_controls(after, event, caller.actor, now)
        return Plan([Write(CONTROLS_STREAM, before.version, events)], Answer.of(200, view(after)), at=now)

    return await log.command(caller, plan)
