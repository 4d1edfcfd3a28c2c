"""Counting the guard's calls for its report and its metrics. A call touches only memory; `save` does the rest."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import delete, select, text

from ledger.guard.params import CONFIRMS_OWN, METHOD
from ledger.guard.rules import REPEATS_WITHIN
from ledger.guard.tables import guard_calls, guard_last_calls, guard_stops
from ledger.guard.watching import ObservedCall
from ledger.metrics import GUARD_CALLS
from ledger.store.database import Database
from ledger.store.postgres import as_json

KEPT_FOR = timedelta(days=90)
# Those that are listed by order. `replaced` stops nothing, but shows which parameters vary.
LISTED = ("repeat", "replaced", "reference_in_use", "reference_refunded", "refund_repeated")

_COMPARED_FOR = timedelta(days=2)
_MAX_ROUTES = 500
_MAX_WAITING = 10_000
_MAX_DIFFERENCES = 20

# Rows go in one order, so that two processes cannot deadlock. One statement, so that a failure counts nothing.
_SAVE = text("""
    WITH calls AS (
        INSERT INTO guard_calls
        SELECT :hour, :mode, * FROM jsonb_to_recordset(:calls) AS (route text, outcome text, calls bigint) ORDER BY 3, 4
        ON CONFLICT (hour, mode, route, outcome) DO UPDATE SET calls = guard_calls.calls + excluded.calls
    ), stops AS (
        INSERT INTO guard_stops
        SELECT :hour, :mode, route, outcome, reference, calls, :now, differs, is_later FROM jsonb_to_recordset(:stops)
            AS (route text, outcome text, reference text, calls bigint, differs text[], is_later boolean)
        ORDER BY 3, 4, 5
        ON CONFLICT (hour, mode, route, outcome, reference) DO UPDATE
        SET calls = guard_stops.calls + excluded.calls, last_at = excluded.last_at,
            is_later = guard_stops.is_later OR excluded.is_later,
            differs = CASE excluded.differs WHEN '{}' THEN guard_stops.differs ELSE excluded.differs END
    )
    INSERT INTO guard_last_calls
    SELECT *, :now FROM jsonb_to_recordset(:last_calls) AS (subject text, digests jsonb, object_id text) ORDER BY 1
    ON CONFLICT (subject) DO UPDATE
    SET digests = excluded.digests, object_id = excluded.object_id, seen_at = excluded.seen_at""")


class CallTally:
    def __init__(self, database: Database, mode: str) -> None:
        self._database, self._mode = database, mode
        self._routes: set[str] = set()
        self._counts = Counter[tuple[str, str]]()
        self._to_compare = deque[ObservedCall]()
        self._pruned_at: datetime | None = None

    def add(self, seen: ObservedCall) -> None:
        if seen.reference and len(self._to_compare) < _MAX_WAITING:
            self._to_compare.append(seen)
        else:
            self._counts[self._counted(seen)] += 1
            self._measure(seen)

    async def save(self, now: datetime) -> None:
        """What fails to be saved waits for the next time."""
        if not (self._counts or self._to_compare):
            return
        waiting, hour = list(self._to_compare), now.replace(minute=0, second=0, microsecond=0)
        judged, stops, last_calls = await self._compare(waiting, now)
        plain = self._counts.copy()
        counts = plain + Counter(map(self._counted, judged))
        calls = [{"route": route, "outcome": outcome, "calls": count} for (route, outcome), count in counts.items()]
        rows = {"calls": as_json(calls), "stops": as_json(stops), "last_calls": as_json(last_calls)}
        await self._database.run(_SAVE, {"hour": hour, "now": now, "mode": self._mode, **rows})
        self._counts -= plain
        for seen in judged:
            self._to_compare.popleft()
            self._measure(seen)
        if self._pruned_at != hour:
            self._pruned_at = hour
            await self._database.run(delete(guard_calls).where(guard_calls.c.hour < now - KEPT_FOR))
            await self._database.run(delete(guard_stops).where(guard_stops.c.hour < now - KEPT_FOR))
            await self._database.run(delete(guard_last_calls).where(guard_last_calls.c.seen_at < now - _COMPARED_FOR))

    async def _compare(
        self, waiting: Sequence[ObservedCall], now: datetime
    ) -> tuple[list[ObservedCall], list[dict[str, Any]], list[dict[str, Any]]]:
        """Holds each call against the last for the same order."""
        subjects, columns = {seen.subject for seen in waiting if seen.subject}, guard_last_calls.c
        query = select(columns.subject, columns.digests, columns.object_id).where(columns.subject.in_(subjects))
        rows = await self._database.run(query) if subjects else ()
        last = {row.subject: _last_call(*row) for row in rows}
        judged: list[ObservedCall] = []
        stops: dict[tuple[str | None, ...], dict[str, Any]] = {}
        for seen in waiting:
            before = last.get(seen.subject)
            theirs = before["digests"] if before else seen.digests
            differs = sorted(name for name in {*theirs, *seen.digests} if theirs.get(name) != seen.digests.get(name))
            is_later = seen.earlier is not None and now - seen.earlier >= REPEATS_WITHIN
            if before and self._mode == "watch" and before["object_id"] != seen.object_id:
                seen = seen._replace(outcome=_after_an_earlier_call(seen, differs, is_later))
            # A refused call made nothing, so the next is still held against the one that did.
            if seen.subject and (before is None or seen.outcome in ("guarded", "reused", "replaced")):
                last[seen.subject] = _last_call(seen.subject, seen.digests, seen.object_id)
            judged.append(seen)
            if seen.outcome in LISTED:
                key = {"route": seen.route.pattern, "outcome": seen.outcome, "reference": seen.reference}
                stop = stops.setdefault(tuple(key.values()), key | {"calls": 0, "differs": [], "is_later": False})
                differs = [] if seen.outcome == "repeat" else differs[:_MAX_DIFFERENCES]
                stop.update(calls=stop["calls"] + 1, differs=differs or stop["differs"])
                stop["is_later"] |= is_later
        return judged, list(stops.values()), list(last.values())

    def _counted(self, seen: ObservedCall) -> tuple[str, str]:
        """A caller can make up any number of routes, and must not crowd out those that matter."""
        route = seen.route
        if len(self._routes) < _MAX_ROUTES or route.kind != "other" or route.moves:
            self._routes.add(route.pattern)
        return route.pattern if route.pattern in self._routes else "other", seen.outcome

    def _measure(self, seen: ObservedCall) -> None:
        GUARD_CALLS.labels(self._mode, seen.outcome).inc()


def _last_call(subject: str, digests: Mapping[str, str], object_id: str | None) -> dict[str, Any]:
    return {"subject": subject, "digests": digests, "object_id": object_id}


def _after_an_earlier_call(seen: ObservedCall, differs: Sequence[str], is_later: bool) -> str:
    """What `enforce` would have done with a call that made a second object."""
    if seen.outcome == "reference_in_use":
        return seen.outcome if differs or is_later else "repeat"
    if seen.outcome != "guarded":
        return seen.outcome
    if seen.route.kind == "create_refund":
        return "repeat"
    return "reused" if all(name.startswith(("confirm", *METHOD, *CONFIRMS_OWN)) for name in differs) else "replaced"
