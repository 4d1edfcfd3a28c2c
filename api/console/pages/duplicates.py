"""The duplicate report: groups side by side, a chart, dismissing, and the CSV."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import timedelta

from fastapi import Response

from api.console.charts import Periods, column_chart
from api.console.downloads import csv_download
from api.console.guards import CanOperate, CanRead, console_router, if_refused
from api.console.rendering import render
from api.console.request import ConsoleRequest, link, redirect, redirect_to
from api.presenting.labels import CONFIDENCES, count
from api.workflows import dismissals
from ledger.domain.refusals import invalid
from ledger.service.requests import parse
from projections.cleanups.reading import list_cleanups
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.dismissed import list_dismissed
from projections.duplicates.report import emails_of, find_group, group_views, list_duplicates, live_groups
from projections.duplicates.rules import MAX_WINDOW_SECONDS, Confidence, DuplicateFilter, Group
from projections.duplicates.summary import csv_rows

router = console_router()

_GROUPS_A_PAGE = 10
_FILTERS = ("from", "to", "window", "confidence", "cursor")
_CLEANUPS_SHOWN = 5
_GRADES: dict[str, list[Confidence]] = {"look_alikes": []} | {grade: [grade] for grade in CONFIDENCES}
_SHORTEST_CHART = timedelta(minutes=30)


@router.get("/duplicates")
async def duplicates(console: CanRead) -> Response:
    wanted = _wanted(console)
    async with console.services.reader.snapshot() as snapshot:
        report = await list_duplicates(snapshot, wanted, _GROUPS_A_PAGE, console.text("cursor"))
        groups = await live_groups(snapshot, wanted)
        kept = {view.keep.id for view in report.data}
        shown = [group for group in groups if group.keep.id in kept]
        addresses = await emails_of(snapshot, shown)
        dismissed = await list_dismissed(snapshot, _GROUPS_A_PAGE, console.text("dismissed"))
    recent = await list_cleanups(console.services.reader, _CLEANUPS_SHOWN)
    return await render(
        console,
        "duplicates.html",
        report=report,
        emails={charge.id: addresses.get(charge.payer or "") for group in shown for charge in group.members},
        cleanups=recent,
        dismissed=dismissed,
        wanted=wanted,
        **_over_time(console, groups),
    )


@router.get("/duplicates.csv")
async def duplicates_csv(console: CanRead) -> Response:
    """A file has no place to say that it is stale."""
    async with console.services.reader.snapshot(at_least=await console.services.store.head()) as snapshot:
        groups = await live_groups(snapshot, _wanted(console))
        emails = await emails_of(snapshot, groups)
    return csv_download("duplicates.csv", csv_rows(groups, emails.get))


@router.get("/duplicates/{group_id}/dismiss")
async def dismissal_form(console: CanOperate, group_id: str) -> Response:
    async with console.services.reader.snapshot() as snapshot:
        (group,) = await group_views(snapshot, [await find_group(snapshot, group_id)])
    return await render(
        console, "forms/dismiss.html", group=group, back=_came_from(console), kept=("charge", *_FILTERS)
    )


@router.post("/duplicates/{group_id}/dismiss", dependencies=[if_refused(dismissal_form)])
async def dismiss(console: CanOperate, group_id: str) -> Response:
    request = parse(dismissals.Dismissal, {"reason": console.text("reason") or ""})
    await dismissals.dismiss(console.services.log, console.services.reader, console.caller, group_id, request)
    return redirect_to(_came_from(console, "dismiss"))


@router.get("/duplicates/{group_id}/undismiss")
async def undoing_form(console: CanOperate, group_id: str) -> Response:
    return await render(console, "forms/undismiss.html", back=link("/duplicates"))


@router.post("/duplicates/{group_id}/undismiss", dependencies=[if_refused(undoing_form)])
async def undismiss(console: CanOperate, group_id: str) -> Response:
    request = parse(dismissals.Undoing, {"reason": console.text("reason") or ""})
    await dismissals.undo(console.services.log, console.services.reader, console.caller, group_id, request)
    return redirect("/duplicates", done="undismiss")


def _came_from(console: ConsoleRequest, done: str | None = None) -> str:
    charge_id = console.given.get("charge", "")
    if re.fullmatch(r"chg_[0-9a-f]+", charge_id):
        return link(f"/charges/{charge_id}", done=done)
    return link("/duplicates", **{name: console.text(name) for name in _FILTERS}, done=done)


def _wanted(console: ConsoleRequest) -> DuplicateFilter:
    window, confidence = console.number("window"), console.choice("confidence", list(_GRADES))
    if window is not None and window > MAX_WINDOW_SECONDS:
        raise invalid("window", f"must be at most {MAX_WINDOW_SECONDS} seconds")
    window = DEFAULT_WINDOW_SECONDS if window is None else window
    grades = _GRADES[confidence] if confidence else CONFIDENCES
    return DuplicateFilter(console.time("from"), console.time("to"), window, grades, confidence == "look_alikes")


def _over_time(console: ConsoleRequest, groups: Sequence[Group]) -> dict[str, object]:
    """From the first duplicate to the last, so that an incident of minutes fills the chart."""
    extras = [(charge.created_at, group.confidence) for group in groups for charge in group.duplicates]
    if not extras:
        return {"chart": None}
    first, last = min(extras)[0], max(extras)[0]
    periods = Periods.covering(min(first, last - _SHORTEST_CHART), last, console.zone)
    counts = {confidence: [0] * periods.count for confidence in CONFIDENCES}
    for made, confidence in extras:
        counts[confidence][bisect_right(periods.edges, made) - 1] += 1
    values = {CONFIDENCES[confidence]: numbers for confidence, numbers in counts.items()}
    return {
        "chart": column_chart(periods, values, count, lambda span: console.here(**span)),
        "first": first,
        "last": last,
    }
