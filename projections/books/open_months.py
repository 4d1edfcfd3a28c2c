"""The months that a close would make final, and whether each has been reconciled since it ended."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import func, or_, select, text, true

from ledger.books.rules import BOOKS_STREAM, Bookkeeping
from ledger.domain.events.books import OpeningBalanceSet
from ledger.reconciling.views import ReconciliationView
from ledger.store.tables import events
from projections.books.periods import month_around
from projections.books.tables import postings
from projections.engine.reader import Snapshot

_RUNS = text("""
    SELECT report, r.adopt OR scheduled AS recorded
    FROM reconciliations, json_to_record(CAST(report AS json))
        AS r("from" timestamptz, "to" timestamptz, adopt boolean, books_position bigint, status text)
    WHERE started_at >= :end AND r."from" < :end AND r."to" > :start
        AND r.status <> 'failed' AND r.books_position IS NOT NULL
    ORDER BY started_at DESC""")
_OPENING_SET = OpeningBalanceSet.stored_as[0]
_p = postings.c


class OpenMonth(NamedTuple):
    """A month, or the part of one that is open. `run` is None until a run that still holds has recorded it."""

    start: datetime
    end: datetime
    run: ReconciliationView | None

    @property
    def differences(self) -> int:
        return self.run.differences if self.run else 0


def lacks_history(months: Sequence[OpenMonth]) -> bool:
    """Whether the balance that these months close at is known to leave out some of the provider's earlier entries."""
    return bool(months and (run := months[-1].run) and run.lacks_history)


async def read_open_months(
    snapshot: Snapshot, kept: Bookkeeping, until: datetime, zone: ZoneInfo, adopt: bool
) -> list[OpenMonth]:
    """Oldest first. With `adopt`, a run that left other code's payments out does not count."""
    months = []
    for start, end in _by_month(kept.closed_until or await _beginning(snapshot, kept, until, zone), until, zone):
        run = _verdict(await _runs(snapshot, start, end), start, end, adopt)
        if run and end == until and not await _has_judged_balance(snapshot, kept, run, end):
            run = None
        # The last month's balance rests on all the time before it.
        if run and await _was_posted_to(snapshot, run, start if end < until else None, end):
            run = None
        months.append(OpenMonth(start, end, run))
    return months


async def last_run_of(snapshot: Snapshot, start: datetime, end: datetime) -> ReconciliationView | None:
    """The latest of exactly this period that began after its end."""
    return next((run for run, _ in await _runs(snapshot, start, end) if (run.start, run.end) == (start, end)), None)


async def _runs(snapshot: Snapshot, start: datetime, end: datetime) -> Sequence[tuple[ReconciliationView, bool]]:
    rows = await snapshot.rows(_RUNS, {"start": start, "end": end})
    return [(ReconciliationView.model_validate_json(row.report), row.recorded) for row in rows]


def _verdict(
    runs: Sequence[tuple[ReconciliationView, bool]], start: datetime, end: datetime, adopt: bool
) -> ReconciliationView | None:
    """A longer run speaks for the month only if it found no difference, and a shorter one only if it found some."""
    for run, recorded in runs:
        covers, is_inside = run.start <= start and run.end >= end, run.start >= start and run.end <= end
        if covers and recorded and run.adopt >= adopt and (is_inside or not run.differences):
            return run
        if is_inside and run.differences:
            return None
    return None


async def _has_judged_balance(snapshot: Snapshot, kept: Bookkeeping, run: ReconciliationView, end: datetime) -> bool:
    """An opening balance makes the provider's count, even one that posts nothing."""
    if any(end <= opening.at < run.end for opening in kept.openings.values()):
        return False  # a longer run ties by that opening, whatever the balance was before it
    openings = select(events.c.position).where(events.c.stream == BOOKS_STREAM, events.c.type == _OPENING_SET)
    return run.with_balance and not await snapshot.rows(openings.where(events.c.position > (run.books_position or 0)))


async def _was_posted_to(snapshot: Snapshot, run: ReconciliationView, start: datetime | None, end: datetime) -> bool:
    """Since the run read the books. The entries and corrections of its own time, it has checked."""
    later = select(_p.position).where(_p.position > (run.books_position or 0), _p.occurred_at < end)
    later = later.where(
        _p.occurred_at >= start if start else true(), or_(_p.position > run.position, _p.stream.is_(None))
    )
    return bool(await snapshot.rows(later.limit(1)))


async def _beginning(snapshot: Snapshot, kept: Bookkeeping, until: datetime, zone: ZoneInfo) -> datetime:
    """A close makes all earlier postings final, even those that an opening balance offsets."""
    ((first,),) = await snapshot.rows(select(func.min(_p.occurred_at)).where(_p.account != "opening"))
    openings = (opening.at for opening in kept.openings.values())
    return month_around(min([until - timedelta.resolution, first or until, *openings]), zone)[0]


def _by_month(start: datetime, until: datetime, zone: ZoneInfo) -> Iterator[tuple[datetime, datetime]]:
    while start < until:
        end = min(month_around(start, zone)[1], until)
        yield start, end
        start = end
