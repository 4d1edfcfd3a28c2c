"""The duplicate report: groups side by side, a chart, dismissing, and the CSV."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import timedelta

from starlette.responses import Response

from api.console.charts import Periods, column_chart
from api.console.downloads import csv_download
from api.console.guards import Pages
from api.console.request import ConsolePage, ConsoleRequest, link
from api.presenting.labels import CONFIDENCES, count
from api.workflows import dismissals
from ledger.access.rules import Permission
from ledger.domain.refusals import invalid
from ledger.service.requests import parse
from projections.cleanups.reading import list_cleanups
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.report import emails_of, group_views, list_duplicates, live_groups
from projections.duplicates.rules import MAX_WINDOW_SECONDS, Confidence, DuplicateFilter, Group
from projections.duplicates.summary import csv_rows

pages = Pages()

_GROUPS_A_PAGE = 10
_FILTERS = ("from", "to", "window", "confidence", "cursor")
_CLEANUPS_SHOWN = 5
_GRADES: dict[str, list[Confidence]] = {"look_alikes": []} | {grade: [grade] for grade in CONFIDENCES}
_SHORTEST_CHART = timedelta(minutes=30)


@pages.page("/duplicates")
async def duplicates(visit: ConsoleRequest) -> ConsolePage:
    wanted = _wanted(visit)
    async with visit.services.reader.snapshot() as snapshot:
        report = await list_duplicates(snapshot, wanted, _GROUPS_A_PAGE, visit.text("cursor"))
        groups = await live_groups(snapshot, wanted)
        kept = {view.keep.id for view in report.data}
        shown = [group for group in groups if group.keep.id in kept]
        addresses = await emails_of(snapshot, shown)
        dismissed = await dismissals.list_dismissed(snapshot, _GROUPS_A_PAGE, visit.text("dismissed"))
    recent = await list_cleanups(visit.services.reader, _CLEANUPS_SHOWN)
    return ConsolePage(
        "duplicates.html",
        report=report,
        emails={charge.id: addresses.get(charge.payer or "") for group in shown for charge in group.members},
        cleanups=recent,
        dismissed=dismissed,
        wanted=wanted,
        **_over_time(visit, groups),
    )


@pages.page("/duplicates.csv")
async def duplicates_csv(visit: ConsoleRequest) -> Response:
    async with visit.services.reader.snapshot() as snapshot:
        groups = await live_groups(snapshot, _wanted(visit))
        emails = await emails_of(snapshot, groups)
    return csv_download("duplicates.csv", csv_rows(groups, emails.get))


async def _dismissal_form(visit: ConsoleRequest, group_id: str) -> ConsolePage:
    async with visit.services.reader.snapshot() as snapshot:
        (group,) = await group_views(snapshot, [await dismissals.find_group(snapshot, group_id)])
    return ConsolePage("forms/dismiss.html", group=group, back=_came_from(visit), kept=("charge", *_FILTERS))


@pages.action("/duplicates/{group_id}/dismiss", Permission.OPERATE, _dismissal_form)
async def dismiss(visit: ConsoleRequest, group_id: str) -> str:
    request = parse(dismissals.Dismissal, {"reason": visit.text("reason") or ""})
    await dismissals.dismiss(visit.services.log, visit.services.reader, visit.caller, group_id, request)
    return _came_from(visit, "dismiss")


async def _undoing_form(visit: ConsoleRequest, group_id: str) -> ConsolePage:
    return ConsolePage("forms/undismiss.html", back=link("/duplicates"))


@pages.action("/duplicates/{group_id}/undismiss", Permission.OPERATE, _undoing_form)
async def undismiss(visit: ConsoleRequest, group_id: str) -> str:
    request = parse(dismissals.Undoing, {"reason": visit.text("reason") or ""})
    await dismissals.undo(visit.services.log, visit.services.reader, visit.caller, group_id, request)
    return link("/duplicates", done="undismiss")


def _came_from(visit: ConsoleRequest, done: str | None = None) -> str:
    charge_id = visit.given.get("charge", "")
    if re.fullmatch(r"chg_[0-9a-f]+", charge_id):
        return link(f"/charges/{charge_id}", done=done)
    return link("/duplicates", **{name: visit.text(name) for name in _FILTERS}, done=done)


def _wanted(visit: ConsoleRequest) -> DuplicateFilter:
    window, confidence = visit.number("window"), visit.choice("confidence", list(_GRADES))
    if window is not None and window > MAX_WINDOW_SECONDS:
        raise invalid("window", f"must be at most {MAX_WINDOW_SECONDS} seconds")
    window = DEFAULT_WINDOW_SECONDS if window is None else window
    grades = _GRADES[confidence] if confidence else CONFIDENCES
    return DuplicateFilter(visit.time("from"), visit.time("to"), window, grades, confidence == "look_alikes")


def _over_time(visit: ConsoleRequest, groups: Sequence[Group]) -> dict[str, object]:
    """From the first duplicate to the last, so that an incident of minutes fills the chart."""
    extras = [(charge.created_at, group.confidence) for group in groups for charge in group.duplicates]
    if not extras:
        return {"chart": None}
    first, last = min(extras)[0], max(extras)[0]
    periods = Periods.covering(min(first, last - _SHORTEST_CHART), last, visit.zone)
    counts = {confidence: [0] * periods.count for confidence in CONFIDENCES}
    for made, confidence in extras:
        counts[confidence][bisect_right(periods.edges, made) - 1] += 1
    values = {CONFIDENCES[confidence]: numbers for confidence, numbers in counts.items()}
    return {
        "chart": column_chart(periods, values, count, lambda span: visit.here(**span)),
        "first": first,
        "last": last,
    }
