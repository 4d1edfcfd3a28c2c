"""What a set of groups comes to: totals, a histogram, and rows for a spreadsheet."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ledger.domain.money import major_units
from ledger.service.views import View
from projections.duplicates.rules import Confidence, Group

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_BAR_SECONDS = (10, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)

# The address behind a candidate's `payer`.
EmailOf = Callable[[str], str | None]


class DuplicateTotal(View):
    currency: str
    confidence: Confidence
    groups: int
    excess: int


class Bar(NamedTuple):
    start: datetime
    end: datetime
    duplicates: int


def totals_of(groups: Sequence[Group]) -> list[DuplicateTotal]:
    sums: dict[tuple[Confidence, str], list[int]] = {}
    for group in groups:
        sums.setdefault((group.confidence, group.currency), []).append(group.excess)
    return [
        DuplicateTotal(confidence=confidence, currency=currency, groups=len(excesses), excess=sum(excesses))
        for (confidence, currency), excesses in sorted(sums.items())
    ]


def histogram(groups: Sequence[Group], most_bars: int = 16) -> list[Bar]:
    """Only bars that hold a duplicate, so that a straggler days later does not flatten the incident into one."""
    counts = Counter(int(charge.created_at.timestamp()) for group in groups for charge in group.duplicates)
    # Each width is a multiple of the one before.
    for width in _BAR_SECONDS:
        narrower, counts = counts, Counter()
        for second, count in narrower.items():
            counts[second - second % width] += count
        if len(counts) <= most_bars:
            break
    starts = ((datetime.fromtimestamp(second, UTC), count) for second, count in sorted(counts.items()))
    return [Bar(start, start + timedelta(seconds=width), count) for start, count in starts]


def csv_rows(groups: Sequence[Group], email_of: EmailOf) -> Iterator[Sequence[object]]:
    """A header, then one row for each duplicate. Amounts are in major units."""
    yield (
        *("group", "confidence", "reasons", "charge", "provider_charge_id", "kept_charge", "kept_provider_charge_id"),
        *("created_at", "reference", "customer", "email", "currency", "amount", "excess", "description"),
    )
    for group in groups:
        group_id, reasons, keep = group.id, "; ".join(group.reasons), group.keep
        for charge in group.duplicates:
            amount = major_units(charge.amount, charge.currency)
            yield (
                *(group_id, group.confidence, reasons, charge.id, charge.provider_id, keep.id, keep.provider_id),
                charge.created_at.isoformat()[:19] + "Z",
                charge.reference,
                charge.customer or charge.provider_customer,
                charge.payer and email_of(charge.payer),
                charge.currency,
                amount,
                amount if charge.left == charge.amount else major_units(charge.left, charge.currency),
                charge.description,
            )
