"""Weighing the last few minutes of charges for the alarm. Only a charge's own time counts, so history raises none."""

from datetime import datetime, timedelta

from ledger.domain.alarms import WATCHED_MINUTES, AlarmRules, Alarms
from ledger.domain.events.alarms import AlarmKind
from ledger.service.alarms import load_alarms, update_alarms
from ledger.service.log import Log
from projections.duplicates.candidates import any_marked_between, recent_candidates
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, SAME_PAYER, Group, find_groups
from projections.reader import Reader

# Bounds the cost of a look, however large the incident.
_MOST_WEIGHED = 2000
# The provider's clock may be a little ahead of ours.
_AHEAD = timedelta(minutes=1)


class Watch:
    def __init__(self, log: Log, reader: Reader, rules: AlarmRules) -> None:
        self._log = log
        self._reader = reader
        self._rules = rules
        self._may_stand = True

    async def look(self) -> None:
        """While no recent charge resembles another and no alarm stands, this is one probe of a small index."""
        now = self._log.now()
        period = now - timedelta(minutes=WATCHED_MINUTES, seconds=DEFAULT_WINDOW_SECONDS), now + _AHEAD
        is_suspicious = any(self._rules.thresholds.values()) and bool(
            await self._reader.store.database.run(any_marked_between(*period))
        )
        if not (is_suspicious or self._may_stand):
            return
        alarms = await load_alarms(self._log.store)
        self._may_stand = is_suspicious or bool(alarms.standing)
        if not self._may_stand:
            return
        most = max(_MOST_WEIGHED, *(2 * threshold for threshold in self._rules.thresholds.values()))
        async with self._reader.snapshot() as snapshot:
            candidates = await recent_candidates(snapshot, *period, most)
        groups = find_groups(candidates, DEFAULT_WINDOW_SECONDS)
        await update_alarms(self._log, alarms, evidence_in(groups, alarms, now), self._rules)


def evidence_in(groups: list[Group], alarms: Alarms, now: datetime) -> dict[AlarmKind, list[str]]:
    """Every recent `certain` or `likely` duplicate, and the longest recent run of one payer's other purchases."""
    since = alarms.watched_since("duplicates", now)
    sure = (group for group in groups if group.confidence != "possible")
    duplicates = [charge.id for group in sure for charge in group.duplicates if charge.created_at >= since]

    since = alarms.watched_since("repeats", now)
    runs = (
        [charge.id for charge in (group.keep, *group.duplicates) if charge.created_at >= since]
        for group in groups
        if group.confidence == "possible" and SAME_PAYER in group.reasons
    )
    return {"duplicates": duplicates, "repeats": max(runs, key=len, default=[])}
