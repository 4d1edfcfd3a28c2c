"""Duplicates."""

from typing import Annotated

from fastapi import Query

from api.http.routing import Call, Cursor, End, Limit, Routes, Start
from ledger.domain.access import Permission
from projections.duplicates import report
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, Confidence
from projections.reader import DEFAULT_LIMIT

routes = Routes("Duplicates")
router = routes.router


@routes.query("/v1/duplicates", Permission.READ_ALL)
async def list_duplicates(
    call: Call,
    start: Start = None,
    end: End = None,
    window: Annotated[int, Query(ge=0, le=366 * 86400, description="In seconds.")] = DEFAULT_WINDOW_SECONDS,
    confidence: Annotated[list[Confidence] | None, Query()] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> report.DuplicatesPage:
    """Groups of captured charges that may have paid for the same thing, newest first."""
    wanted = report.DuplicateFilter(start, end, window, confidence or ("certain", "likely", "possible"))
    async with call.services.reader.snapshot() as snapshot:
        return await report.list_duplicates(snapshot, wanted, limit, cursor)
