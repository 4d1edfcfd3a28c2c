"""Weighing the last few minutes of charges for the alarm. Only a charge's own time counts, so history raises none."""

from datetime import datetime, timedelta

from ledger.domain.alarms import WATCHED_MINUTES, AlarmRules, Alarms
from ledger.domain.events.alarms import AlarmKind
from ledger.service.alarms import load_alarms, update_alarms
from ledger.service.log import Log
from projections.duplicates.alike import payer_name
from projections.duplicates.candidates import recent_candidates
from projections.duplicates.clusters import sets_of
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, SAME_PAYER, Group, find_groups
from projections.reader import Reader

# Bounds the cost of a look, however large the incident.
_MOST_WEIGHED = 2000
# The provider's clock may be a little ahead of ours.
_AHEAD = timedelta(minutes=1)


async def watch(log: Log, reader: Reader, rules: AlarmRules) -> bool:
    """Raises or clears what it must. False means that the projections were behind, and it is worth looking again."""
    alarms = await load_alarms(log.store)
    if not (alarms.standing or any(rules.thresholds.values())):
        return True
    most = max(_MOST_WEIGHED, *(2 * threshold for threshold in rules.thresholds.values()))
    async with reader.snapshot() as snapshot:
        now = log.now()
        start = now - timedelta(minutes=WATCHED_MINUTES, seconds=DEFAULT_WINDOW_SECONDS)
        candidates = await recent_candidates(snapshot, start, now + _AHEAD, most)
    if candidates or alarms.standing:
        groups = find_groups(candidates, DEFAULT_WINDOW_SECONDS)
        await update_alarms(log, alarms, evidence_in(groups, alarms, now), rules)
    return not snapshot.stale


def evidence_in(groups: list[Group], alarms: Alarms, now: datetime) -> dict[AlarmKind, list[str]]:
    """Every recent `certain` or `likely` duplicate, and the longest recent run of one payer's other purchases."""
    since = alarms.watched_since("duplicates", now)
    sure = (group for group in groups if group.confidence != "possible")
    duplicates = [charge.id for group in sure for charge in group.duplicates if charge.created_at >= since]

    since = alarms.watched_since("repeats", now)
    # A group may hold several people who share a card, as everybody does in test mode.
    runs = (
        [charge.id for charge in own if charge.created_at >= since]
        for group in groups
        if group.confidence == "possible" and SAME_PAYER in group.reasons
        for own in sets_of(group.members, payer_name)
    )
    return {"duplicates": duplicates, "repeats": max(runs, key=len, default=[])}
