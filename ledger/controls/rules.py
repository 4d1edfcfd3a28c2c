"""The switches that operators turn without a deploy: the pause and the flags. Beside them, the hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from typing import Literal

from ledger.domain import ids
from ledger.domain.events.base import Event
from ledger.domain.events.operations import (
    CatchUpSkipped,
    FlagSet,
    ProcessingPaused,
    ProcessingResumed,
    RestoreDetected,
    Scope,
)
from ledger.domain.hold import Hold
from ledger.domain.steps import Lane

CONTROLS_STREAM = "operations:controls"
RESTORED_FROM_BACKUP = "Restored from a backup."  # the reason for the pause that `restore` makes
PROVIDER_TIMEOUT_FLAG = "provider_timeout"

Reach = Literal[Scope, "all"]

_LATER_PAUSES_KEPT = 3
_LANES: dict[Lane, Scope | None] = {
    "lookups": None,
    "refunds": "refunds",
    "charges": "charges",
    "bulk": "charges",
}


@dataclass(frozen=True, slots=True)
class Pause:
    reason: str
    actor: str
    since: datetime
    later: tuple["Pause", ...] = ()  # the last few that were made while this one stood

    def joined_by(self, another: "Pause") -> "Pause":
        return replace(self, later=(*self.later, another)[-_LATER_PAUSES_KEPT:])

    def id_in(self, scope: Scope) -> str:
        """It changes when anyone pauses the scope again. A stream's version could be reused after a restore."""
        latest = (self, *self.later)[-1]
        return ids.derive("pse", scope, latest.actor, str(latest.since.timestamp()))


@dataclass(frozen=True, slots=True)
class Flag:
    value: str
    percent: int
    reason: str
    actor: str
    since: datetime
    # The latest spell with this value on: the traffic to compare. None if the flag has never been on.
    trial_began: datetime | None = None
    trial_ended: datetime | None = None


@dataclass(frozen=True, slots=True)
class Controls:
    version: int = 0
    pauses: Mapping[Scope, Pause] = field(default_factory=dict)
    flags: Mapping[str, Flag] = field(default_factory=dict)
    hold: Hold | None = None
    restore: RestoreDetected | None = None  # the latest
    restored_at: datetime | None = None
    awaits_resume: bool = False  # since that restore

    @property
    def holds_everything(self) -> bool:
        """A pause stops money. This also stops cancellations at the provider, webhooks and mail."""
        return self.hold is not None or self.awaits_resume

    def stops(self, scope: Scope) -> bool:
        return scope in self.pauses or self.holds_everything

    def open_lanes(self) -> list[Lane]:
        return [lane for lane, scope in _LANES.items() if scope not in self.pauses]

    def flags_for(self, reference: str) -> dict[str, str]:
        """Raising a percentage keeps every reference that was already in."""
        return {name: flag.value for name, flag in self.flags.items() if _bucket(name, reference) < flag.percent}

    def longest_timeout_seconds(self, configured_seconds: float) -> float:
        flag = self.flags.get(PROVIDER_TIMEOUT_FLAG)
        return max(configured_seconds, float(flag.value)) if flag and flag.percent else configured_seconds


def scopes_of(reach: Reach) -> tuple[Scope, ...]:
    return ("charges", "refunds") if reach == "all" else (reach,)


def evolve_controls(controls: Controls, event: Event, actor: str, at: datetime) -> Controls:
    controls = replace(controls, version=controls.version + 1)
    match event:
        case ProcessingPaused():
            new, before = Pause(event.reason, actor, at), controls.pauses
            pauses = {scope: before[scope].joined_by(new) if scope in before else new for scope in event.scopes}
            return replace(controls, pauses={**before, **pauses})
        case ProcessingResumed():
            pauses = {scope: pause for scope, pause in controls.pauses.items() if scope not in event.scopes}
            return replace(controls, pauses=pauses, awaits_resume=False)
        case RestoreDetected():
            return replace(controls, restore=event, restored_at=at, awaits_resume=True)
        case CatchUpSkipped():
            return controls
        case FlagSet():
            trial = _trial(controls.flags.get(event.name), event, at)
            flag = Flag(event.value, event.percent, event.reason, actor, at, *trial)
            return replace(controls, flags={**controls.flags, event.name: flag})
    raise TypeError(f"{event.stored_as[0]} does not belong in {CONTROLS_STREAM}")


def describe_hold(hold: Hold) -> str:
    found, then = {
        "restart": ("The database has restarted.", "If there is none, it goes on by itself."),
        "copy": ("The database is a copy, or was restored.", "It then stays paused."),
        "forgotten_work": ("The provider has work of this ledger's that its log lacks.", "It then stays paused."),
    }[hold.cause]
    return f"{found} Nothing goes out until the ledger has asked the provider for forgotten work. {then}"


def describe_restore(restore: RestoreDetected) -> str:
    found = "The database is a copy, or was restored."
    if not restore.is_copy:
        found = "The database has gone back in time, or another copy of it is running."
    return f"{found} Payments and refunds that its log lacked: {restore.forgotten:,}."


def _trial(before: Flag | None, change: FlagSet, at: datetime) -> tuple[datetime | None, datetime | None]:
    if before is None or before.value != change.value:
        return at if change.percent else None, None
    if change.percent:
        return before.trial_began if before.percent else at, None
    return before.trial_began, at if before.percent else before.trial_ended


def _bucket(flag_name: str, reference: str) -> int:
    return int.from_bytes(sha256(f"{flag_name}\0{reference}".encode()).digest()[:8]) % 100
