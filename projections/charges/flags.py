"""Whether the charges that a flag touched fared worse than the others made at the same time."""

import math
import statistics
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field
from sqlalchemy import extract, func, literal, select, true

from ledger.domain.events import charges as happenings
from ledger.service.views import View
from ledger.store.tables import events
from projections.charges.table import charges
from projections.engine.reader import Snapshot

# Both samples are drawn from the same latest charges, so that a bad hour at the provider counts against both.
LATEST_CHARGES = 20_000
SAMPLE = 1000
FEWEST_TO_CLEAR = 20
# People look again and again while a flag is on, so one look must rarely raise a false alarm.
_SIGNIFICANCE = 0.001

_VERDICTS = (
    happenings.ChargeSucceeded,
    happenings.ChargeDeclined,
    happenings.ChargeAuthorized,
    happenings.ChargeActionRequired,
    happenings.ChargeProcessing,
)

Measure = Literal["unanswered", "failed", "latency"]


class Traffic(View):
    charges: int = Field(description=f"In the sample, of at most {SAMPLE:,}.")
    unanswered: int = Field(description="Charges for which at least one call went unanswered.")
    failed: int
    median_ms: int | None = Field(description="From the start of a charge at the provider to its answer.")
    p95_ms: int | None


class Comparison(View):
    flagged: Traffic
    rest: Traffic
    verdict: Literal["worse", "no_worse", "too_few"]
    worse_in: list[Measure]


class Trip(NamedTuple):
    """How one charge fared."""

    unanswered: bool
    failed: bool
    seconds: float | None


async def compare_flag(snapshot: Snapshot, name: str, start: datetime, end: datetime | None) -> Comparison:
    return compare(*[await _sample(snapshot, name, flagged, start, end) for flagged in (True, False)])


def compare(flagged: Sequence[Trip], rest: Sequence[Trip]) -> Comparison:
    flagged_times, other_times = _times(flagged), _times(rest)
    # A charge is slow if it took longer than nine in ten of all, and half as long again as is usual.
    pooled = sorted(flagged_times + other_times)
    slow = max(pooled[len(pooled) * 9 // 10], 1.5 * statistics.median(other_times)) if other_times else math.inf
    measures: dict[Measure, tuple[list[bool], list[bool]]] = {
        "unanswered": ([trip.unanswered for trip in flagged], [trip.unanswered for trip in rest]),
        "failed": ([trip.failed for trip in flagged], [trip.failed for trip in rest]),
        "latency": ([time >= slow for time in flagged_times], [time >= slow for time in other_times]),
    }
    worse_in = [measure for measure, sides in measures.items() if _chance_of_so_many(*sides) < _SIGNIFICANCE]
    too_few = min(len(flagged), len(rest)) < FEWEST_TO_CLEAR
    verdict = "worse" if worse_in else "too_few" if too_few else "no_worse"
    return Comparison(flagged=_traffic(flagged), rest=_traffic(rest), verdict=verdict, worse_in=worse_in)


async def _sample(snapshot: Snapshot, name: str, flagged: bool, start: datetime, end: datetime | None) -> list[Trip]:
    c, e = charges.c, events.c
    latest = (
        select(c.id, c.stream, c.status, c.flags)
        .where(c.created_at >= start, c.created_at < end if end else true())
        .order_by(c.created_at.desc())
        .limit(LATEST_CHARGES)
        .subquery()
    )
    has_flag = func.coalesce(literal(name) == func.any(func.string_to_array(latest.c.flags, " ")), False)
    # Ids are hashes, so the lowest are a fair sample.
    sample = select(latest).where(has_flag == flagged).order_by(latest.c.id).limit(SAMPLE).subquery()
    started = func.min(e.recorded_at).filter(e.type == happenings.ChargeStarted.stored_as[0])
    answered = func.min(e.recorded_at).filter(e.type.in_([kind.stored_as[0] for kind in _VERDICTS]))
    unanswered = (e.type == happenings.ProviderCallUnanswered.stored_as[0]) & ~e.data.contains('"refund_id"')
    history = (
        select(
            func.bool_or(unanswered).label("unanswered"),
            func.bool_or(e.type == happenings.ChargeRequested.stored_as[0]).label("ours"),
            started.label("started"),
            extract("epoch", answered - started).label("seconds"),
        )
        .where(e.stream == sample.c.stream, func.strpos(e.data, sample.c.id) > 0)
        .lateral()
    )
    failed, h = (sample.c.status == "failed").label("failed"), history.c
    tried = h.started.is_not(None) | h.unanswered | failed
    query = select(h.unanswered, failed, h.seconds).select_from(sample.join(history, true())).where(h.ours, tried)
    rows = await snapshot.rows(query)
    return [Trip(row.unanswered, row.failed, None if row.seconds is None else float(row.seconds)) for row in rows]


def _times(trips: Sequence[Trip]) -> list[float]:
    return sorted(trip.seconds for trip in trips if trip.seconds is not None)


def _traffic(trips: Sequence[Trip]) -> Traffic:
    times = _times(trips)
    median, p95 = (round(1000 * times[len(times) * percent // 100]) if times else None for percent in (50, 95))
    return Traffic(
        charges=len(trips),
        unanswered=sum(trip.unanswered for trip in trips),
        failed=sum(trip.failed for trip in trips),
        median_ms=median,
        p95_ms=p95,
    )


def _chance_of_so_many(flagged: Sequence[bool], rest: Sequence[bool]) -> float:
    """Fisher's exact test, one-sided: the chance that luck alone gives the flagged this many of the bad outcomes."""
    bad = sum(flagged) + sum(rest)
    everyone = _log_ways(len(flagged) + len(rest), bad)
    return sum(
        math.exp(_log_ways(len(flagged), some) + _log_ways(len(rest), bad - some) - everyone)
        for some in range(sum(flagged), min(bad, len(flagged)) + 1)
    )


def _log_ways(many: int, chosen: int) -> float:
    return math.lgamma(many + 1) - math.lgamma(chosen + 1) - math.lgamma(many - chosen + 1)
