"""When the alarm is raised and when it clears. Each kind stands or not by itself, so neither hides the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from ledger.domain.events.alarms import AlarmCleared, AlarmKind, AlarmRaised
from ledger.domain.events.base import Event

ALARMS_STREAM = "operations:alarms"
WATCHED_MINUTES = 10

_EXAMPLES = 5


class Standing(NamedTuple):
    raised: AlarmRaised
    since: datetime


@dataclass(frozen=True, slots=True)
class Alarms:
    version: int = 0
    standing: Mapping[AlarmKind, Standing] = field(default_factory=dict)
    cleared_at: Mapping[AlarmKind, datetime] = field(default_factory=dict)

    def watched_since(self, kind: AlarmKind, now: datetime) -> datetime:
        """Charges from before an alarm cleared cannot raise it again."""
        earliest = now - timedelta(minutes=WATCHED_MINUTES)
        return max(earliest, self.cleared_at.get(kind, earliest))


class AlarmRules(NamedTuple):
    """A threshold of 0 turns its kind off."""

    thresholds: Mapping[AlarmKind, int]
    pauses: bool = False


def evolve_alarms(alarms: Alarms, event: Event, at: datetime) -> Alarms:
    alarms = replace(alarms, version=alarms.version + 1)
    match event:
        case AlarmRaised():
            return replace(alarms, standing={**alarms.standing, event.kind: Standing(event, at)})
        case AlarmCleared():
            others = {kind: alarm for kind, alarm in alarms.standing.items() if kind != event.kind}
            return replace(alarms, standing=others, cleared_at={**alarms.cleared_at, event.kind: at})
    raise TypeError(f"{event.stored_as[0]} does not belong in {ALARMS_STREAM}")


def decide_alarms(
    alarms: Alarms, evidence: Mapping[AlarmKind, Sequence[str]], rules: AlarmRules, charges_paused: bool
) -> list[AlarmRaised | AlarmCleared]:
    """`evidence` holds the ids of the charges that count towards each kind."""
    events: list[AlarmRaised | AlarmCleared] = []
    for kind, threshold in rules.thresholds.items():
        charge_ids, standing = evidence.get(kind, ()), alarms.standing.get(kind)
        is_warranted = 0 < threshold <= len(charge_ids)
        if standing is None:
            if is_warranted:
                examples = tuple(charge_ids[:_EXAMPLES])
                events.append(AlarmRaised(kind=kind, count=len(charge_ids), charge_ids=examples, paused=rules.pauses))
        elif standing.raised.paused and not charges_paused:
            # Were it left standing, it could not pause again if the fault is still there.
            events.append(AlarmCleared(kind=kind, cause="resumed"))
        elif not is_warranted:
            events.append(AlarmCleared(kind=kind, cause="subsided"))
    return events


def describe(raised: AlarmRaised) -> str:
    if raised.kind == "duplicates":
        return f"A burst of duplicate charges: {raised.count:,} within {WATCHED_MINUTES} minutes."
    return f"One customer was charged the same amount {raised.count:,} times within {WATCHED_MINUTES} minutes."
