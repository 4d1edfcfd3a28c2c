"""What a set of groups comes to: totals, a histogram, and rows for a spreadsheet."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ledger.domain.money import major_units
from ledger.domain.references import PLACEHOLDERS
from ledger.domain.text import without_emails
from ledger.service.views import View
from projections.duplicates.rules import Confidence, Group

_VALUES_NAMED = 5
_MOST_BARS = 16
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


def void_cautions(void: Counter[str]) -> list[str]:
    """Says which values were taken for no reference."""
    cautions = []
    for is_placeholder, why in ((True, "a placeholder"), (False, "shared by three or more payers")):
        values = sorted((v for v in void if (v in PLACEHOLDERS) == is_placeholder), key=lambda v: (-void[v], v))
        if values:
            named = ", ".join(f"{without_emails(value)[:60]!r} on {void[value]:,}" for value in values[:_VALUES_NAMED])
            more = f", and {len(values) - _VALUES_NAMED:,} more" if len(values) > _VALUES_NAMED else ""
            cautions.append(
                f"A value that is {why} is no reference, so these charges count as having none: {named}{more}."
            )
    return cautions


def histogram(groups: Sequence[Group]) -> list[Bar]:
    """Only bars that hold a duplicate, so that a straggler days later does not flatten the incident into one."""
    counts = Counter(int(charge.created_at.timestamp()) for group in groups for charge in group.duplicates)
    # Each width is a multiple of the one before.
    for width in _BAR_SECONDS:
        narrower, counts = counts, Counter()
        for second, count in narrower.items():
            counts[second - second % width] += count
        if len(counts) <= _MOST_BARS:
            break
    starts = ((datetime.fromtimestamp(second, UTC), count) for second, count in sorted(counts.items()))
    return [Bar(start, start + timedelta(seconds=width), count) for start, count in starts]


def csv_rows(groups: Sequence[Group], email_of: EmailOf) -> Iterator[Sequence[object]]:
    """A header, then one row for each duplicate. Amounts are in major units."""
    yield (
        *("group", "confidence", "reasons", "charge", "provider_charge_id", "kept_charge", "kept_provider_charge_id"),
        *("created_at", "reference", "customer", "email", "currency", "amount", "excess", "description"),
        "against",
    )
    for group in groups:
        group_id, keep = group.id, group.keep
        reasons, doubts = "; ".join(group.reasons), "; ".join(group.against)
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
                doubts,
            )
