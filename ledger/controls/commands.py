"""Reading and changing the pause and the flags."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, StrictBool, model_validator

from ledger.controls.flags import FLAGS, change_flag
from ledger.controls.freeze import frozen_until
from ledger.controls.rules import (
    CONTROLS_STREAM,
    Controls,
    Pause,
    Reach,
    describe_hold,
    evolve_controls,
    scopes_of,
)
from ledger.domain.events.base import Event
from ledger.domain.events.operations import CatchUpSkipped, ProcessingPaused, ProcessingResumed, Scope
from ledger.domain.hold import HoldCause
from ledger.domain.refusals import Code, Refusal
from ledger.service.aggregate import Aggregate
from ledger.service.cache import wait_out_caches
from ledger.service.requests import Body, Name, Reason
from ledger.service.runner import Answer, Caller, CommandRunner, Plan
from ledger.service.views import View
from ledger.store.records import Store, Write


class PauseRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "Customers report double charges"}]})

    scope: Reach = Field("charges", description="`charges` leaves refunds running, so that a cleanup can go on.")
    reason: Reason


class ResumeRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The retry job is fixed"}]})

    scope: Reach = "all"
    pauses: tuple[Name, ...] | None = Field(
        None,
        description="The ids of the pauses that you saw. Any other stays. By default, all in the scope are lifted.",
    )
    reason: Reason | None = None
    skip_catch_up: StrictBool = Field(
        False, description="End a hold though the provider cannot be read. Forgotten orders may be charged again."
    )

    @model_validator(mode="after")
    def _says_why(self) -> Self:
        if self.skip_catch_up and not self.reason:
            raise ValueError("skipping the catch-up needs a reason")
        return self


class FlagChange(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"value": 10, "percent": 5, "reason": "Fail faster"}]})

    value: Annotated[float, Field(strict=True)] | Name | None = Field(None, description="By default, as it is.")
    percent: int = Field(strict=True, ge=0, le=100, description="Of references. 0 turns the flag off.")
    reason: Reason
    override_freeze: StrictBool = False


class LaterPauseView(View):
    reason: str
    actor: str
    since: datetime


class PauseView(LaterPauseView):
    scope: Scope
    id: str = Field("", description="Send it to `resume`. It changes whenever someone pauses this scope again.")
    later: list[LaterPauseView] = Field([], description="The last few who paused the scope again while this stood.")


class HoldView(View):
    cause: HoldCause
    message: str
    since: datetime
    log_end: int = Field(description="The last position that the database had when the hold began.")
    trouble: str | None = Field(description="Why the last try at catching up failed.")


class RestoreView(View):
    is_copy: bool
    forgotten: int = Field(description="Payments and refunds of this ledger's that the log lacked.")
    log_end: int
    log_ended_at: datetime = Field(description="What was done after this, and left no trace at the provider, is lost.")


class PausesView(View):
    paused: bool = Field(description="Whether any scope is.")
    pauses: list[PauseView]
    hold: HoldView | None = Field(None, description="Nothing goes out while the ledger catches up with the provider.")
    restore: RestoreView | None = Field(None, description="A copy or forgotten work. Nothing goes out until a resume.")

    def within(self, reach: Reach) -> list[PauseView]:
        return [pause for pause in self.pauses if pause.scope in scopes_of(reach)]


class FlagView(View):
    name: str
    description: str
    value: str | None = None
    percent: int = 0
    reason: str | None = None
    actor: str | None = None
    since: datetime | None = None


_CONTROLS = Aggregate(
    lambda _: Controls(),
    lambda controls, event, stored: evolve_controls(controls, event, stored.actor, stored.occurred_at),
)


async def read_controls(store: Store) -> Controls:
    # The hold first: a pause that takes its place is recorded before it ends.
    hold = await store.holds.read()
    return replace(await _CONTROLS.load(store, CONTROLS_STREAM), hold=hold)


async def pause(
    log: CommandRunner,
    caller: Caller,
    request: PauseRequest,
    spread: Callable[[], Awaitable[None]] = wait_out_caches,
) -> Answer:
    """Once this returns, no process begins a call that moves money in the scope."""
    paused = ProcessingPaused(scopes=scopes_of(request.scope), reason=request.reason)
    answer = await _change(log, caller, lambda _: [paused], pauses_view)
    await spread()
    return answer


async def resume(log: CommandRunner, caller: Caller, request: ResumeRequest) -> Answer:
    """Refused during a hold, unless the request skips it."""
    skipped = await log.store.holds.read() if request.skip_catch_up else None

    def lift(controls: Controls) -> list[Event]:
        events: list[Event] = []
        if hold := controls.hold:
            if skipped is None or skipped.id != hold.id:
                raise still_catching_up(hold.trouble)
            events.append(CatchUpSkipped(log_end=hold.log_end, reason=request.reason or ""))
        standing = {scope: pause.id_in(scope) for scope, pause in controls.pauses.items()}
        seen = standing.values() if request.pauses is None else request.pauses
        if scopes := tuple(scope for scope in scopes_of(request.scope) if standing.get(scope) in seen):
            events.append(ProcessingResumed(scopes=scopes, reason=request.reason))
        return events

    answer = await _change(log, caller, lift, lambda controls: pauses_view(replace(controls, hold=None)))
    if skipped and not answer.replayed:
        await log.store.holds.end(skipped)
    return answer


def still_catching_up(trouble: str | None) -> Refusal:
    advice = "Ask again shortly. It needs a worker, or `onceledger resume` on the command line."
    if trouble:
        advice = f"{trouble} If it stays so, an admin may go on with --skip-catch-up and a reason."
    return Refusal(Code.CATCHING_UP, f"The ledger has yet to learn whether it has forgotten any charges. {advice}")


async def set_flag(
    log: CommandRunner, caller: Caller, name: str, change: FlagChange, freeze: str, zone: ZoneInfo
) -> Answer:
    """Once this returns, every process gives new charges the new setting."""

    def turn(controls: Controls) -> list[Event]:
        frozen = frozen_until(freeze, log.now().astimezone(zone))
        current = controls.flags.get(name)
        return [change_flag(name, current, change.value, change.percent, change.reason, frozen, change.override_freeze)]

    answer = await _change(log, caller, turn, lambda controls: flag_view(controls, name))
    await wait_out_caches()
    return answer


def pauses_view(controls: Controls) -> PausesView:
    pauses = [
        PauseView(
            scope=scope,
            id=pause.id_in(scope),
            **dict(_who_and_why(pause)),
            later=[_who_and_why(later) for later in pause.later],
        )
        for scope, pause in sorted(controls.pauses.items())
    ]
    hold, restore = controls.hold, controls.restore if controls.awaits_resume else None
    return PausesView(
        paused=bool(pauses),
        pauses=pauses,
        hold=HoldView.model_validate(asdict(hold) | {"message": describe_hold(hold)}) if hold else None,
        restore=RestoreView.model_validate(dict(restore)) if restore else None,
    )


def flag_view(controls: Controls, name: str) -> FlagView:
    flag = controls.flags.get(name)
    state = {field: getattr(flag, field) for field in ("value", "percent", "reason", "actor", "since") if flag}
    return FlagView(name=name, description=FLAGS[name].description, **state)


def _who_and_why(pause: Pause) -> LaterPauseView:
    return LaterPauseView(reason=pause.reason, actor=pause.actor, since=pause.since)


async def _change(
    log: CommandRunner, caller: Caller, decide: Callable[[Controls], list[Event]], view: Callable[[Controls], View]
) -> Answer:
    async def plan() -> Plan:
        after = before = await read_controls(log.store)
        events, now = decide(before), log.now()
        for event in events:
            after = evolve_controls(after, event, caller.actor, now)
        return Plan([Write(CONTROLS_STREAM, before.version, events)], Answer.of(200, view(after)), at=now)

    return await log.command(caller, plan)
