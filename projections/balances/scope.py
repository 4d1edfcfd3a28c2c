"""Which postings belong to a period's reports, and on which line. The statement, postings and journal all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, and_, case, false, null, select, true

from ledger.domain.bookkeeping import BOOKS_STREAM, Account
from ledger.service.bookkeeping import fold_bookkeeping
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.balances.periods import Period
from projections.balances.sums import Sum, sum_postings
from projections.cuts import BISECT
from projections.reader import Snapshot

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
class Scope:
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


async def find_scope(snapshot: Snapshot, period: Period, cut: int | None) -> Scope:
    """The snapshot must have reached the cut."""
    last = snapshot.position if cut is None else cut
    history = map(Recorded._make, await snapshot.rows(_BOOKS_HISTORY))
    kept = fold_bookkeeping(recorded for recorded in history if recorded.position <= last)
    closed_at = kept.closed_at(period.end)
    position = closed_at or last
    if period.start is None:
        late = range(0)
    elif previous_close := kept.closed_at(period.start):
        late = range(previous_close + 1, position + 1)
    else:
        # With no close to go by, the calendar closes: late is what the log took during this period.
        first = await _last_recorded_before(snapshot, period.start, position) + 1
        final = await _last_recorded_before(snapshot, period.end, position) if period.end else position
        late = range(max(first, kept.opening_set_at_position + 1), final + 1)
    return Scope(period, position, late, bool(closed_at), snapshot.stale and cut is None and not closed_at)


async def _last_recorded_before(snapshot: Snapshot, moment: datetime, last: int) -> int:
    ((position, _),) = await snapshot.rows(BISECT, {"as_of": moment - timedelta(microseconds=1)})
    return min(int(position), last)
