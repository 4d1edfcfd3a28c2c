"""Which postings belong to a period's reports, and on which line. The statement, postings and journal all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, and_, case, false, null, select, true

from ledger.books.rules import BOOKS_STREAM, Account, Bookkeeping
from ledger.books.streams import fold_bookkeeping
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.books.periods import Period
from projections.books.sums import Sum, sum_postings
from projections.engine.reader import Snapshot

Line = Literal["opening", "late", "charges", "refunds", "disputes", "fees", "payouts", "other"]
LINES: tuple[Line, ...] = get_args(Line)
LINE_OF_ACCOUNT: dict[Account, Line] = {
    "opening": "opening",
    "sales": "charges",
    "refunds": "refunds",
    "disputes": "disputes",
    "fees": "fees",
    "bank": "payouts",
    "conversions": "other",
    "other": "other",
    "suspense": "other",
}

_BOOKS_HISTORY = select(events).where(events.c.stream == BOOKS_STREAM).order_by(events.c.version)


@dataclass(frozen=True, slots=True)
class ReportWindow:
    """Postings up to `position`. One from before the period is late if its position is in `late_positions`."""

    period: Period
    position: int
    late_positions: range
    closed: bool
    stale: bool

    def is_earlier(self, time: ColumnElement[Any]) -> ColumnElement[bool]:
        return time < self.period.start if self.period.start else false()

    def is_within(self, time: ColumnElement[Any]) -> ColumnElement[bool]:
        return and_(~self.is_earlier(time), time < self.period.end if self.period.end else true())

    def is_late(self, time: ColumnElement[Any], position: ColumnElement[Any]) -> ColumnElement[bool]:
        late = self.late_positions
        return and_(self.is_earlier(time), position >= late.start, position < late.stop) if late else false()

    async def sums(self, snapshot: Snapshot, currency: str | None) -> Sequence[Sum]:
        """In the groups `late`, `earlier` and `within`."""
        late = self.late_positions
        return await sum_postings(
            snapshot,
            self.position,
            lambda time, position: case(
                (self.is_late(time, position), "late"),
                (self.is_earlier(time), "earlier"),
                (self.is_within(time), "within"),
                else_=null(),
            ),
            [time for time in (self.period.start, self.period.end) if time],
            (late.start - 1, late.stop - 1) if late else (),
            currency,
        )


def line_of(group: str, account: Account) -> Line:
    return "late" if group == "late" else "opening" if group == "earlier" else LINE_OF_ACCOUNT[account]


async def bookkeeping_at(snapshot: Snapshot, position: int) -> Bookkeeping:
    history = map(Recorded._make, await snapshot.rows(_BOOKS_HISTORY))
    return fold_bookkeeping(recorded for recorded in history if recorded.position <= position)


async def find_window(snapshot: Snapshot, period: Period, cut: int | None) -> ReportWindow:
    """Only what came after the close of the time before is late. The snapshot must have reached the cut."""
    last = snapshot.position if cut is None else cut
    kept = await bookkeeping_at(snapshot, last)
    closed_at = kept.closed_at(period.end)
    position = closed_at or last
    previous_close = kept.closed_at(period.start)
    late = range(previous_close + 1, position + 1) if previous_close else range(0)
    return ReportWindow(period, position, late, bool(closed_at), snapshot.stale and cut is None and not closed_at)
