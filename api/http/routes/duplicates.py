"""Duplicates."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BeforeValidator

from api.http.guards import Call, Routes
from api.http.parameters import Cursor, End, Limit, Start
from api.workflows.dismissals import Dismissal, Undoing, Undone, dismiss, undo
from ledger.access.rules import Permission
from ledger.service.runner import Answer
from projections.duplicates import report
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.dismissed import DismissedCharge, list_dismissed
from projections.duplicates.rules import (
    CONFIDENCES,
    MAX_WINDOW_SECONDS,
    Confidence,
    DuplicateFilter,
)
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Duplicates")


def _split_at_commas(values: Any) -> Any:
    return values and [part for value in values for part in value.split(",")]


Window = Annotated[int, Query(ge=0, le=MAX_WINDOW_SECONDS, description="In seconds.")]
OnlyLookAlikes = Annotated[
    bool,
    Query(description="Of the `possible` ones, take those that are alike in all but the reference, and no others."),
]
Confidences = Annotated[
    list[Confidence] | None, BeforeValidator(_split_at_commas), Query(description="Repeat it, or join with commas.")
]


@routes.query("/v1/duplicates", Permission.READ_ALL)
async def list_duplicates(
    call: Call,
    start: Start = None,
    end: End = None,
    window: Window = DEFAULT_WINDOW_SECONDS,
    confidence: Confidences = None,
    look_alikes: OnlyLookAlikes = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> report.DuplicatesPage:
    """Groups of captured charges that may have paid for the same thing, newest first."""
    wanted = DuplicateFilter(start, end, window, confidence or CONFIDENCES, look_alikes)
    async with call.services.reader.snapshot() as snapshot:
        return await report.list_duplicates(snapshot, wanted, limit, cursor)


@routes.command(
    "/v1/duplicates/{group_id}/dismiss", Permission.OPERATE, report.GroupView, {200: "The group as it was."}
)
async def dismiss_duplicates(call: Call, group_id: str, body: Dismissal) -> Answer:
    """Records that these are no duplicates. It holds under any window, and no cleanup refunds them."""
    return await dismiss(call.services.log, call.services.reader, call.caller, group_id, body)


@routes.command("/v1/duplicates/{group_id}/undismiss", Permission.OPERATE, Undone, {200: "The group's charges."})
async def undismiss_duplicates(call: Call, group_id: str, body: Undoing) -> Answer:
    """Undoes the dismissal of the group that had this id. Its charges are graded again."""
    return await undo(call.services.log, call.services.reader, call.caller, group_id, body)


@routes.query("/v1/dismissals", Permission.READ_ALL)
async def list_dismissals(call: Call, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Page[DismissedCharge]:
    """The charges that a person judged to be no duplicates, newest charge first."""
    async with call.services.reader.snapshot() as snapshot:
        return await list_dismissed(snapshot, limit, cursor)
