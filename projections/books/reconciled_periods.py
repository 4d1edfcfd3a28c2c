"""Which periods no complete reconciliation has recorded, or has seen since they last changed."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select, text

from projections.books.tables import postings
from projections.engine.reader import Reader

Interval = tuple[datetime, datetime]


class _Span(NamedTuple):
    """A run that checked these times up to this position, or a day that was last posted to at it."""

    position: int
    is_run: bool
    since: datetime
    until: datetime


# A run covers nothing after its own start, whatever end it was given.
_RUNS = text("""
    SELECT r."from" AS since, least(r."to", started_at) AS until, r.adopt, r.books_position
    FROM reconciliations, json_to_record(CAST(report AS json))
        AS r("from" timestamptz, "to" timestamptz, adopt boolean, status text, books_position bigint)
    WHERE r.status <> 'failed' AND (r.adopt OR scheduled) AND r."from" < started_at""")
_FIRST_CHARGE = text(
    "SELECT occurred_at FROM events WHERE type IN ('ChargeRequested', 'ChargeRecovered') ORDER BY position LIMIT 1"
)
_day = func.date_trunc(text("'day'"), postings.c.occurred_at, text("'UTC'"))
# An entry's or a correction's postings are those of a run, which has checked them.
_POSTED_DAYS = (
    select(func.max(postings.c.position), _day, _day + text("interval '24 hours'"))
    .where(postings.c.stream.is_(None))
    .group_by(_day)
)


async def uncovered_periods(reader: Reader, until: datetime, adopt: bool) -> list[Interval]:
    """Oldest first, since the ledger's own first charge or the earliest time that a recording run covered.

    With `adopt`, a run that left other code's payments out has covered nothing. Nor has one that checked no postings,
    as those of 0.1.0 did not. A day that an import or late news has posted to since is uncovered again.
    """
    return (await _coverage(reader, until, adopt))[1]


async def covered_since(reader: Reader, until: datetime, adopt: bool) -> datetime:
    """The earliest time from which everything up to `until` is covered."""
    origin, holes = await _coverage(reader, until, adopt)
    return holes[-1][1] if holes else origin


async def _coverage(reader: Reader, until: datetime, adopt: bool) -> tuple[datetime, list[Interval]]:
    database = reader.store.database
    runs = await database.run(_RUNS, timeout_seconds=60)
    origin = min(until, *(row[0] for row in (*runs, *await database.run(_FIRST_CHARGE))), until)
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        days = await snapshot.rows(_POSTED_DAYS.where(postings.c.occurred_at < until))
    spans = [_Span(0, False, origin, until)]
    spans += (_Span(position, False, max(since, origin), min(end, until)) for position, since, end in days)
    spans += (_Span(r.books_position, True, r.since, r.until) for r in runs if r.books_position and r.adopt >= adopt)
    covered: list[Interval] = []
    holes: list[Interval] = []
    # From the latest back, so that each day is held against just the runs that came after it.
    for span in sorted(spans, reverse=True):
        if span.is_run:
            covered = _joined([*covered, (span.since, span.until)])
        else:
            holes += _without((span.since, span.until), covered)
    return origin, _joined(holes)


def _joined(periods: Iterable[Interval]) -> list[Interval]:
    joined: list[Interval] = []
    for since, until in sorted(periods):
        if joined and since <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], until)
        else:
            joined.append((since, until))
    return joined


def _without(period: Interval, covered: Iterable[Interval]) -> list[Interval]:
    since, until = period
    rest = []
    for start, end in covered:
        rest.append((since, min(start, until)))
        since = max(since, end)
    return [(start, end) for start, end in (*rest, (since, until)) if start < end]
