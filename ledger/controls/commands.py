"""Changing the pause and the flags."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from zoneinfo import ZoneInfo

from ledger.controls.flags import change_flag
from ledger.controls.freeze import frozen_until
from ledger.controls.requests import FlagChange, PauseRequest, ResumeRequest
from ledger.controls.rules import (
    CONTROLS_STREAM,
    Controls,
    evolve_controls,
    scopes_of,
)
from ledger.controls.streams import read_controls
from ledger.controls.views import flag_view, pauses_view
from ledger.domain.events.base import Event
from ledger.domain.events.operations import CatchUpSkipped, ProcessingPaused, ProcessingResumed
from ledger.domain.refusals import Code, Refusal
from ledger.service.cache import wait_out_caches
from ledger.service.runner import Answer, Caller, CommandRunner, Plan
from ledger.service.views import View
from ledger.store.records import Write


async def record_pause(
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


async def record_resume(log: CommandRunner, caller: Caller, request: ResumeRequest) -> Answer:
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


async def record_flag(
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
