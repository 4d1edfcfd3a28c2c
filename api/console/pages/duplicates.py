"""The duplicate report: groups side by side, a chart, dismissing, and the CSV."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import timedelta

from starlette.responses import Response

from api import cleanups
from api.console.charts import Periods, column_chart
from api.console.routing import Pages
from api.console.visit import Page, Visit, link
from api.spreadsheet import csv_lines
from api.words import CONFIDENCES, count
from ledger.domain.access import Permission
from ledger.domain.refusals import invalid
from ledger.service.requests import parse
from projections.duplicates import dismissal
from projections.duplicates.report import emails_of, list_duplicates, live_groups
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, MAX_WINDOW_SECONDS, Confidence, DuplicateFilter, Group
from projections.duplicates.summary import csv_rows

pages = Pages()

_GROUPS_A_PAGE = 10
_CLEANUPS_SHOWN = 5
_GRADES: dict[str, list[Confidence]] = {"look_alikes": []} | {grade: [grade] for grade in CONFIDENCES}
_SHORTEST_CHART = timedelta(minutes=30)


@pages.page("/duplicates")
async def duplicates(visit: Visit) -> Page:
    wanted = _wanted(visit)
    async with visit.services.reader.snapshot() as snapshot:
        report = await list_duplicates(snapshot, wanted, _GROUPS_A_PAGE, visit.text("cursor"))
        groups = await live_groups(snapshot, wanted)
        dismissed = await dismissal.list_dismissed(snapshot, _GROUPS_A_PAGE, visit.text("dismissed"))
    recent = await cleanups.recent(visit.services, _CLEANUPS_SHOWN)
    return Page(
        "duplicates.html",
        report=report,
        cleanups=recent,
        dismissed=dismissed,
        wanted=wanted,
        **_over_time(visit, groups),
    )


@pages.page("/duplicates.csv")
async def duplicates_csv(visit: Visit) -> Response:
    async with visit.services.reader.snapshot() as snapshot:
        groups = await live_groups(snapshot, _wanted(visit))
        emails = await emails_of(snapshot, groups)
    headers = {"Content-Disposition": 'attachment; filename="duplicates.csv"'}
    # Without the byte-order mark, Excel misreads every accent.
    content = "".join(csv_lines(csv_rows(groups, emails.get))).encode("utf-8-sig")
    return Response(content, headers=headers, media_type="text/csv")


async def _dismissal_form(visit: Visit, group_id: str) -> Page:
    return Page("forms/dismiss.html", back=link(_came_from(visit)))


@pages.action("/duplicates/{group_id}/dismiss", Permission.OPERATE, _dismissal_form)
async def dismiss(visit: Visit, group_id: str) -> str:
    request = parse(dismissal.Dismissal, {"reason": visit.text("reason") or ""})
    await dismissal.dismiss(visit.services.log, visit.services.reader, visit.caller, group_id, request)
    return link(_came_from(visit), done="dismiss")


async def _undoing_form(visit: Visit, group_id: str) -> Page:
    return Page("forms/undismiss.html", back=link("/duplicates"))


@pages.action("/duplicates/{group_id}/undismiss", Permission.OPERATE, _undoing_form)
async def undismiss(visit: Visit, group_id: str) -> str:
    request = parse(dismissal.Undoing, {"reason": visit.text("reason") or ""})
    await dismissal.undo(visit.services.log, visit.services.reader, visit.caller, group_id, request)
    return link("/duplicates", done="undismiss")


def _came_from(visit: Visit) -> str:
    charge_id = visit.given.get("charge", "")
    return f"/charges/{charge_id}" if re.fullmatch(r"chg_[0-9a-f]+", charge_id) else "/duplicates"


def _wanted(visit: Visit) -> DuplicateFilter:
    window, confidence = visit.number("window"), visit.choice("confidence", list(_GRADES))
    if window is not None and window > MAX_WINDOW_SECONDS:
        raise invalid("window", f"must be at most {MAX_WINDOW_SECONDS} seconds")
    window = DEFAULT_WINDOW_SECONDS if window is None else window
    grades = _GRADES[confidence] if confidence else CONFIDENCES
    return DuplicateFilter(visit.time("from"), visit.time("to"), window, grades, confidence == "look_alikes")


def _over_time(visit: Visit, groups: Sequence[Group]) -> dict[str, object]:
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
