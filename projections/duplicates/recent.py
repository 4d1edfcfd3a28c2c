"""The last day's duplicates in brief, at a cost that no incident can raise."""

from datetime import datetime, timedelta

from pydantic import Field

from ledger.service.views import View
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.candidates import recent_candidates
from projections.duplicates.rules import DuplicateFilter, find_groups
from projections.duplicates.summary import DuplicateTotal, totals_of
from projections.engine.reader import Snapshot

_MOST_WEIGHED = 2000
_DAY = timedelta(days=1)


class RecentDuplicates(View):
    totals: list[DuplicateTotal] = Field(description="Of the last 24 hours. A default plan leaves out `possible` ones.")
    complete: bool = Field(description="False if there were too many to weigh here. The report has them all.")


async def recent_duplicates(snapshot: Snapshot, now: datetime) -> RecentDuplicates:
    start = now - _DAY
    charges = await recent_candidates(
        snapshot, start - timedelta(seconds=DEFAULT_WINDOW_SECONDS), now + _DAY, _MOST_WEIGHED
    )
    groups = DuplicateFilter(start).select(find_groups(charges, DEFAULT_WINDOW_SECONDS))
    return RecentDuplicates(totals=totals_of(groups), complete=len(charges) < _MOST_WEIGHED)
