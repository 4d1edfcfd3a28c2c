"""Cleanups."""

from api.http.guards import Call, Routes
from api.http.parameters import Cursor, Limit
from api.workflows import cleanups
from ledger.access.rules import Permission
from ledger.cleanups.requests import NewCleanup
from ledger.cleanups.views import ITEMS_A_PAGE, ApologyPreview, CleanupSummary, CleanupView
from ledger.domain.refusals import Code
from ledger.service.requests import Empty, OptionalReason
from ledger.service.runner import Answer
from projections.cleanups import reading
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Cleanups")


@routes.command("/v1/cleanups", Permission.OPERATE, CleanupView, {201: "The plan."}, (Code.REPORTS_BEHIND,))
async def plan_cleanup(call: Call, body: NewCleanup) -> Answer:
    """Lists exactly which duplicates would be refunded, and which charge each leaves standing. Moves nothing."""
    return await cleanups.plan(call.services, call.caller, body)


@routes.query("/v1/cleanups", Permission.READ_ALL)
async def list_cleanups(call: Call, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Page[CleanupSummary]:
    """Newest first."""
    return await reading.list_cleanups(call.services.reader, limit, cursor)


@routes.query("/v1/cleanups/{cleanup_id}", Permission.READ_ALL, (Code.REPORTS_BEHIND,))
async def get_cleanup(call: Call, cleanup_id: str, limit: Limit = ITEMS_A_PAGE, cursor: Cursor = None) -> CleanupView:
    """Its progress, and a page of its items with their outcomes."""
    return await cleanups.show(call.services, cleanup_id, limit, cursor)


@routes.query("/v1/cleanups/{cleanup_id}/apology", Permission.READ_ALL)
async def preview_apology(call: Call, cleanup_id: str) -> ApologyPreview:
    """The message that the plan's first customer would get. Sends nothing."""
    return await cleanups.preview(call.services, cleanup_id)


@routes.command(
    "/v1/cleanups/{cleanup_id}/apply",
    Permission.ADMINISTER,
    CleanupView,
    {202: "The cleanup is running, or has already run."},
    (Code.CLEANUP_CLOSED,),
)
async def apply_cleanup(call: Call, cleanup_id: str, body: OptionalReason) -> Answer:
    """Refunds each duplicate whose kept charge still pays for the order. Applying twice refunds nothing twice."""
    return await cleanups.apply(call.services, call.caller, cleanup_id, body)


@routes.command(
    "/v1/cleanups/{cleanup_id}/cancel",
    Permission.OPERATE,
    CleanupView,
    {202: "No more refunds will be sent."},
    (Code.CLEANUP_CLOSED,),
)
async def cancel_cleanup(call: Call, cleanup_id: str, body: Empty) -> Answer:
    """Refunds already sent run their course, and their customers still get an apology."""
    return await cleanups.cancel(call.services, call.caller, cleanup_id)
