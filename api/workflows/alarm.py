"""Weighing the last few minutes of charges for the alarm. Only a charge's own time counts, so history raises none."""

from datetime import datetime, timedelta

from ledger.alarms.commands import record_counts, update_alarms
from ledger.alarms.rules import WATCHED_MINUTES, AlarmRules, Alarms, Evidence
from ledger.alarms.streams import load_alarms
from ledger.domain.events.alarms import AlarmKind
from ledger.service.runner import CommandRunner
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, payer_name
from projections.duplicates.candidates import (
    CLOCKS_DIFFER,
    count_captured_between,
    recent_candidates,
    start_of_last_charges,
    weighed_from,
)
from projections.duplicates.clusters import sets_of
from projections.duplicates.rules import SAME_PAYER, DuplicateFilter, Group, find_groups
from projections.engine.reader import Reader, Snapshot

# Bounds the cost of a look, however large the incident.
_MOST_WEIGHED = 2000
# How many earlier charges show what share of look-alikes is usual.
_HISTORY = 20_000
_LOOK_ALIKES = DuplicateFilter(confidence=(), look_alikes=True)


async def watch(log: CommandRunner, reader: Reader, rules: AlarmRules) -> bool:
    """Raises or clears what it must. False means that the projections were behind, and it is worth looking again."""
    alarms = await load_alarms(log.store)
    if not (alarms.standing or any(rules.thresholds.values())):
        return True
    most = max(_MOST_WEIGHED, *(2 * threshold for threshold in rules.thresholds.values()))
    async with reader.snapshot() as snapshot:
        now = log.now()
        start, end = now - timedelta(minutes=WATCHED_MINUTES, seconds=DEFAULT_WINDOW_SECONDS), now + CLOCKS_DIFFER
        candidates = await recent_candidates(snapshot, start, end, most)
        cut_at = await weighed_from(snapshot, start, end, most) if len(candidates) >= most else None
        evidence = {
            kind: Evidence(charge_ids, at_least=cut_at is not None and cut_at >= alarms.watched_since(kind, now))
            for kind, charge_ids in evidence_in(find_groups(candidates, DEFAULT_WINDOW_SECONDS), alarms, now).items()
        }
        if (look_alikes := evidence["look_alikes"]).warrants(rules.thresholds.get("look_alikes", 0)):
            since = max(alarms.watched_since("look_alikes", now), cut_at or start)
            share = await _share_of_look_alikes(snapshot, alarms.history_ends(now))
            usual = share and share * await count_captured_between(snapshot, since, end)
            evidence["look_alikes"] = look_alikes._replace(usual=usual)
    if candidates or alarms.standing:
        await update_alarms(log, alarms, evidence, rules)
    still_warranted = (kind for kind in alarms.standing if evidence[kind].warrants(rules.thresholds.get(kind, 0)))
    await record_counts(reader.store.database, {kind: evidence[kind] for kind in still_warranted}, now)
    return not snapshot.stale


def evidence_in(groups: list[Group], alarms: Alarms, now: datetime) -> dict[AlarmKind, list[str]]:
    """Every recent `certain` or `likely` duplicate, the longest recent run of one payer's other purchases, and one
    recent look-alike for each payer.
    """
    since = alarms.watched_since("duplicates", now)
    sure = (group for group in groups if group.confidence != "possible")
    duplicates = [charge.id for group in sure for charge in group.duplicates if charge.created_at >= since]

    alike = _LOOK_ALIKES.select(groups)
    since = alarms.watched_since("look_alikes", now)
    by_payer = {payer_name(g.keep): g.duplicates[-1].id for g in alike if g.duplicates[-1].created_at >= since}

    since = alarms.watched_since("repeats", now)
    # A group may hold several people who share a card, as everybody does in test mode.
    runs = (
        [charge.id for charge in own if charge.created_at >= since]
        for group in groups
        if group.confidence == "possible" and SAME_PAYER in group.reasons
        for own in sets_of(group.members, payer_name)
    )
    return {"duplicates": duplicates, "repeats": max(runs, key=len, default=[]), "look_alikes": [*by_payer.values()]}


async def _share_of_look_alikes(snapshot: Snapshot, end: datetime) -> float:
    """For each charge before `end`. Those that a person dismissed are honest ones, and so are part of what is usual."""
    if (start := await start_of_last_charges(snapshot, end, _HISTORY)) is None:
        return 0
    start = await weighed_from(snapshot, start, end, _MOST_WEIGHED) or start
    charges = (c._replace(dismissed=False) for c in await recent_candidates(snapshot, start, end, _MOST_WEIGHED))
    groups = _LOOK_ALIKES.select(find_groups(charges, DEFAULT_WINDOW_SECONDS))
    return len(groups) / max(await count_captured_between(snapshot, start, end), 1)
