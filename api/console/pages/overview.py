"""The first page: is anything wrong, and how is trade?"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta

from fastapi import Response

from api.console.charts import Periods, column_chart
from api.console.guards import CanRead, console_router
from api.console.rendering import render
from api.console.request import PAGE_SIZE, ConsoleRequest, link
from api.presenting.display import money
from api.presenting.labels import STATUSES, Badge, count
from api.workflows.status import read_status
from ledger.controls.flags import FLAGS
from ledger.controls.views import flag_view
from ledger.domain.refusals import Code, Refusal
from projections.charges.listing import count_pending, longest_pending
from projections.charges.reviews import list_reviews
from projections.charges.volume import Volume, read_volume
from projections.duplicates.trend import Extra, read_extras

router = console_router()

_RANGES = {"6h": timedelta(hours=6), "24h": timedelta(days=1), "7d": timedelta(days=7), "30d": timedelta(days=30)}
_FINEST = timedelta(minutes=15)
_REVIEWS_SHOWN = 4

_SUCCEEDED = STATUSES["succeeded"]
_DUPLICATES, _LOOK_ALIKES = Badge("Duplicates", "warn"), Badge("Look-alikes", "info")
_OUTCOMES: dict[Badge, Callable[[Volume], int]] = {
    _SUCCEEDED: lambda row: row.succeeded,
    STATUSES["failed"]: lambda row: row.failed,
    STATUSES["canceled"]: lambda row: row.canceled,
    Badge("Open", "info"): lambda row: row.charges - row.succeeded - row.failed - row.canceled,
}
_MONEY: dict[Badge, Callable[[Volume], int]] = {
    Badge("Kept", "info"): lambda row: row.captured - row.refunded,
    Badge("Refunded", "plain"): lambda row: row.refunded,
}


@router.get("")
async def overview(console: CanRead) -> Response:
    services, chosen = console.services, console.choice("range", _RANGES) or "24h"
    periods = Periods.covering(console.now - _RANGES[chosen], console.now, console.zone, _FINEST)
    status = await read_status(services)
    if status.reports_trouble:
        raise Refusal(Code.REPORTS_BEHIND, status.reports_trouble)
    async with services.reader.snapshot() as snapshot:
        volume = await read_volume(snapshot, periods.edges)
        reviews = await list_reviews(snapshot, _REVIEWS_SHOWN)
        extras = _by_period(periods, (await read_extras(snapshot, console.now)).extras)
    return await render(
        console,
        "overview.html",
        status=status,
        flags=[flag_view(await services.controls.get(), name) for name in FLAGS],
        reviews=reviews,
        range=chosen,
        trade=_trade(console, periods, volume, extras[_DUPLICATES]) if volume else None,
        extras=column_chart(periods, extras, count, lambda span: link("/duplicates", **span))
        if any(map(any, extras.values()))
        else None,
        start=periods.edges[0],
    )


@router.get("/reviews")
async def reviews(console: CanRead) -> Response:
    async with console.services.reader.snapshot() as snapshot:
        return await render(
            console, "reviews.html", reviews=await list_reviews(snapshot, PAGE_SIZE, console.text("cursor"))
        )


@router.get("/unsettled")
async def unsettled(console: CanRead) -> Response:
    async with console.services.reader.snapshot() as snapshot:
        oldest, total = await longest_pending(snapshot, PAGE_SIZE), await count_pending(snapshot)
    return await render(console, "unsettled.html", charges=oldest, total=total, stale=snapshot.stale)


def _by_period(periods: Periods, extras: Sequence[Extra]) -> dict[Badge, list[int]]:
    counts = {series: [0] * periods.count for series in (_DUPLICATES, _LOOK_ALIKES)}
    for extra in extras:
        if 0 <= (period := bisect_right(periods.edges, extra.made_at) - 1) < periods.count:
            counts[_LOOK_ALIKES if extra.is_look_alike else _DUPLICATES][period] += 1
    return counts


def _trade(
    console: ConsoleRequest, periods: Periods, volume: Sequence[Volume], duplicates: list[int]
) -> dict[str, object]:
    """Currencies are never added up, so money is charted one at a time, the busiest first."""
    charges: Counter[str] = Counter()
    for row in volume:
        charges[row.currency] += row.charges
    currencies = [currency for currency, _ in charges.most_common()]
    currency = next((code for code in currencies if code == console.text("currency")), currencies[0])
    in_currency = [row for row in volume if row.currency == currency]

    def by_period(series: dict[Badge, Callable[[Volume], int]], rows: Sequence[Volume]) -> dict[Badge, list[int]]:
        sums = {name: [0] * periods.count for name in series}
        for row in rows:
            for name, part in series.items():
                sums[name][row.period] += part(row)
        return sums

    def url(span: dict[str, str]) -> str:
        return link("/charges", **span)

    outcomes = by_period(_OUTCOMES, volume)
    succeeded = outcomes.pop(_SUCCEEDED)
    once = [all_of_them - twice for all_of_them, twice in zip(succeeded, duplicates, strict=True)]
    return {
        "currencies": currencies,
        "currency": currency,
        "charges": charges.total(),
        "succeeded": sum(row.succeeded for row in volume),
        "captured": sum(row.captured for row in in_currency),
        "outcomes": column_chart(periods, {_SUCCEEDED: once, _DUPLICATES: duplicates} | outcomes, count, url),
        "money": column_chart(periods, by_period(_MONEY, in_currency), lambda amount: money(amount, currency), url),
    }
