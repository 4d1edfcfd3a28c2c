"""Whether duplicates are still being made. Those that have gone back since count too, as they were made."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from pydantic import Field

from ledger.service.views import View
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, Candidate
from projections.duplicates.candidates import CLOCKS_DIFFER, last_change, recent_candidates, weighed_from
from projections.duplicates.rules import DuplicateFilter
from projections.duplicates.twins import groups_before_returns
from projections.engine.reader import Snapshot

REACH = timedelta(days=30)

_MOST_WEIGHED = 5000
_MADE = attrgetter("made_at")


class Extra(NamedTuple):
    """A charge that repeated another."""

    made_at: datetime
    is_look_alike: bool
    is_returned: bool


class Extras(NamedTuple):
    extras: Sequence[Extra]  # oldest first
    weighed_from: datetime | None  # None if there were few enough to weigh them all


class Counts(View):
    last_ten_minutes: int
    last_hour: int
    last_day: int
    not_returned: int = Field(description="Of the last day's, those whose money has not gone back and is not about to.")
    latest_at: datetime | None = Field(description="Null if there was none in 30 days.")


class Trend(View):
    duplicates: Counts = Field(description="Graded `certain` or `likely`.")
    look_alikes: Counts = Field(description="Alike in all but the reference, and so graded `possible`.")
    counted_from: datetime | None = Field(
        description="Set if there were too many to weigh here. Older ones are left out."
    )


# The last event that could change them, and the extras. Every open overview asks, and few events can.
_remembered: dict[bytes | None, Extras] = {}


async def read_extras(snapshot: Snapshot, now: datetime) -> Extras:
    change, start = await last_change(snapshot, DEFAULT_WINDOW_SECONDS), now - REACH
    if (known := _remembered.get(change)) is None:
        earliest, end = start - timedelta(seconds=DEFAULT_WINDOW_SECONDS), now + REACH
        charges = await recent_candidates(snapshot, earliest, end, _MOST_WEIGHED)
        extras = await asyncio.to_thread(lambda: sorted(_extras_among(charges)))
        known = Extras(extras, await weighed_from(snapshot, earliest, end, _MOST_WEIGHED))
        _remembered.clear()
        _remembered[change] = known
    first, last = (bisect_left(known.extras, moment, key=_MADE) for moment in (start, now + CLOCKS_DIFFER))
    return known._replace(extras=known.extras[first:last])


def _extras_among(charges: Sequence[Candidate]) -> Iterator[Extra]:
    standing = {charge.id for charge in charges if charge.left > 0}
    for group in DuplicateFilter(look_alikes=True).select(groups_before_returns(charges)):
        # A cleanup may have kept a later charge, and refunded the one that the report keeps.
        refunded_instead = group.keep.id not in standing
        for charge in group.duplicates:
            yield Extra(
                charge.created_at, group.confidence == "possible", charge.id not in standing or refunded_instead
            )
            refunded_instead &= charge.id not in standing


def trend_of(found: Extras, now: datetime) -> Trend:
    def counts(look_alikes: bool) -> Counts:
        extras = [extra for extra in found.extras if extra.is_look_alike == look_alikes]
        day, hour, minutes = (
            extras[bisect_left(extras, now - timedelta(minutes=length), key=_MADE) :] for length in (1440, 60, 10)
        )
        return Counts(
            last_ten_minutes=len(minutes),
            last_hour=len(hour),
            last_day=len(day),
            not_returned=sum(not extra.is_returned for extra in day),
            latest_at=extras[-1].made_at if extras else None,
        )

    return Trend(duplicates=counts(False), look_alikes=counts(True), counted_from=found.weighed_from)
