"""How the pause, the hold and the flags look from outside."""

from dataclasses import asdict
from datetime import datetime

from pydantic import Field

from ledger.controls.flags import FLAGS
from ledger.controls.rules import (
    Controls,
    Pause,
    Reach,
    describe_hold,
    scopes_of,
)
from ledger.domain.events.operations import Scope
from ledger.domain.hold import HoldCause
from ledger.service.views import View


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
