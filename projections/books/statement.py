"""The statement: how our balance at the provider moved in a period."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field
from sqlalchemy import case

from ledger.service.views import View
from projections.books.openings import opening_warnings
from projections.books.periods import Period
from projections.books.sums import Sum, sum_postings
from projections.books.window import LINES, Line, ReportWindow, find_window, line_of
from projections.engine.reader import Report, Snapshot

# These are shown as the positive amounts that were taken away.
DEDUCTED: tuple[Line, ...] = ("refunds", "disputes", "fees", "payouts")


class ControlTotal(View):
    currency: str
    postings: int
    debits: int
    credits: int


class PeriodReport(Report):
    """What a report was asked for, and the totals by which to tell that it is whole."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    start: datetime | None = Field(alias="from")
    end: datetime | None = Field(alias="to")
    timezone: str
    currency: str | None
    closed: bool = Field(description="True if the period was closed at `position`, so that its figures are final.")
    totals: list[ControlTotal]


class CurrencyStatement(View):
    """opening + late + charges - refunds - disputes - fees - payouts + other = closing"""

    currency: str
    opening: int
    late: int = Field(description="The net of what belongs to an earlier period, and was recorded after its close.")
    charges: int
    refunds: int
    disputes: int
    fees: int
    payouts: int
    other: int = Field(description="Currency conversions, reserves, top-ups and the like.")
    closing: int


class ProviderCheck(View):
    """The period's own postings against the provider's entries that reconciling has recorded. Equal once it is done."""

    currency: str
    postings: int = Field(description="What they add to the provider's account, the opening balance aside.")
    entries: int


class Statement(PeriodReport):
    data: list[CurrencyStatement]
    checks: list[ProviderCheck] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list, description="Why a balance here may not be the provider's.")


async def read_statement(
    snapshot: Snapshot, period: Period, currency: str | None = None, cut: int | None = None
) -> Statement:
    window = await find_window(snapshot, period, cut)
    statement = statement_of(window, currency, sums := await window.sums(snapshot, currency))
    statement.checks = await _checks(snapshot, window, currency, sums)
    statement.warnings = await opening_warnings(snapshot, window, currency)
    return statement


async def _checks(
    snapshot: Snapshot, window: ReportWindow, currency: str | None, sums: Sequence[Sum]
) -> list[ProviderCheck]:
    bounds = [time for time in (window.period.start, window.period.end) if time]
    entries = await sum_postings(
        snapshot,
        window.position,
        lambda time, _: case((window.is_within(time), "within")),
        bounds,
        currency=currency,
        of_entries=True,
    )
    ours: Counter[str] = Counter()
    for found in sums:
        if found.group == "within" and found.account != "opening":
            ours[found.currency] += found.net
    theirs = Counter({found.currency: found.net for found in entries})
    return [
        ProviderCheck(currency=code, postings=ours[code], entries=theirs[code]) for code in sorted({*ours, *theirs})
    ]


def statement_of(window: ReportWindow, currency: str | None, sums: Sequence[Sum]) -> Statement:
    inflows: dict[str, Counter[Line]] = defaultdict(Counter, {currency: Counter()} if currency else {})
    for found in sums:
        inflows[found.currency][line_of(found.group, found.account)] += found.net
    data = [
        CurrencyStatement(
            currency=code,
            **{line: -net[line] if line in DEDUCTED else net[line] for line in LINES},
            closing=net.total(),
        )
        for code, net in sorted(inflows.items())
    ]
    return Statement(data=data, **heading(window, currency, (found for found in sums if found.group != "earlier")))


def heading(window: ReportWindow, currency: str | None, counted: Iterable[Sum]) -> dict[str, Any]:
    """The fields of a `PeriodReport`."""
    totals: dict[str, ControlTotal] = {}
    for found in counted:
        nothing = ControlTotal(currency=found.currency, postings=0, debits=0, credits=0)
        total = totals.setdefault(found.currency, nothing)
        total.postings += found.postings
        total.debits += found.inflows + found.outflows
        total.credits += found.inflows + found.outflows
    return {
        "start": window.period.start,
        "end": window.period.end,
        "timezone": window.period.zone.key,
        "currency": currency,
        "closed": window.closed,
        "totals": [totals[code] for code in sorted(totals)],
        "position": window.position,
        "stale": window.stale,
    }
