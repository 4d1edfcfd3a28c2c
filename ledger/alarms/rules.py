"""When the alarm is raised and when it clears. Each kind stands or not by itself, so neither hides the other."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import sqrt
from typing import NamedTuple

from ledger.domain.events.alarms import AlarmCleared, AlarmKind, AlarmRaised
from ledger.domain.events.base import Event

ALARMS_STREAM = "operations:alarms"
WATCHED_MINUTES = 10

_WATCHED = timedelta(minutes=WATCHED_MINUTES)
_INCIDENT = timedelta(days=1)
_EXAMPLES = 5


class RaisedAlarm(NamedTuple):
    raised: AlarmRaised
    since: datetime


class Evidence(NamedTuple):
    """The ids of the charges that count towards one kind."""

    charge_ids: Sequence[str] = ()
    at_least: bool = False  # there were too many to weigh them all
    usual: float = 0  # how many this ledger's history would lead one to expect

    def warrants(self, threshold: int) -> bool:
        # Twice the usual number, and five standard deviations of a count that comes by chance.
        return threshold > 0 and len(self.charge_ids) >= max(threshold, 2 * self.usual + 5 * sqrt(self.usual))


@dataclass(frozen=True, slots=True)
class Alarms:
    version: int = 0
    standing: Mapping[AlarmKind, RaisedAlarm] = field(default_factory=dict)
    counts_from: Mapping[AlarmKind, datetime] = field(default_factory=dict)
    look_alikes_began: datetime | None = None  # the first raising of that day

    def watched_since(self, kind: AlarmKind, now: datetime) -> datetime:
        return max(now - _WATCHED, self.counts_from.get(kind, now - _WATCHED))

    def history_ends(self, now: datetime) -> datetime:
        """For a day after look-alikes raise the alarm, their own minutes are no part of what is usual."""
        began = self.look_alikes_began
        return (began if began and now - began < _INCIDENT else now) - _WATCHED


class AlarmRules(NamedTuple):
    """A threshold of 0 turns its kind off."""

    thresholds: Mapping[AlarmKind, int]
    pausing: Collection[AlarmKind] = ()


def evolve_alarms(alarms: Alarms, event: Event, at: datetime) -> Alarms:
    alarms = replace(alarms, version=alarms.version + 1)
    match event:
        case AlarmRaised():
            if event.kind == "look_alikes":
                alarms = replace(alarms, look_alikes_began=alarms.history_ends(at) + _WATCHED)
            return replace(alarms, standing={**alarms.standing, event.kind: RaisedAlarm(event, at)})
        case AlarmCleared():
            others = {kind: alarm for kind, alarm in alarms.standing.items() if kind != event.kind}
            # Whoever resumes has seen the charges so far. But if refunds cleared it and then fail, they count again.
            counts_from = at if event.cause == "resumed" else alarms.watched_since(event.kind, at)
            return replace(alarms, standing=others, counts_from={**alarms.counts_from, event.kind: counts_from})
    raise TypeError(f"{event.stored_as[0]} does not belong in {ALARMS_STREAM}")


def decide_alarms(
    alarms: Alarms, evidence: Mapping[AlarmKind, Evidence], rules: AlarmRules, charges_paused: bool
) -> list[AlarmRaised | AlarmCleared]:
    events: list[AlarmRaised | AlarmCleared] = []
    for kind, threshold in rules.thresholds.items():
        found, standing = evidence.get(kind, Evidence()), alarms.standing.get(kind)
        if standing is None:
            if found.warrants(threshold):
                count, examples = len(found.charge_ids), tuple(found.charge_ids[:_EXAMPLES])
                events.append(AlarmRaised(kind=kind, count=count, charge_ids=examples, paused=kind in rules.pausing))
        elif standing.raised.paused and not charges_paused:
            # Were it left standing, it could not pause again if the fault is still there.
            events.append(AlarmCleared(kind=kind, cause="resumed"))
        elif not found.warrants(threshold):
            events.append(AlarmCleared(kind=kind, cause="subsided"))
    return events


def describe(kind: AlarmKind, count: int, at_least: bool = False) -> str:
    number = f"{'at least ' if at_least else ''}{count:,}"
    what = {
        "duplicates": f"A burst of duplicate charges: {number}",
        "repeats": f"One customer was charged the same amount {number} times",
        "look_alikes": f"Customers charged twice, alike in all but the reference: {number}",
    }
    return f"{what[kind]} within {WATCHED_MINUTES} minutes."
