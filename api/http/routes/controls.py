"""Status, the pause and the flags."""

from api.http.guards import Call, Routes
from api.workflows import status
from api.workflows.backlog import cancel_pending
from ledger.access.rules import Permission
from ledger.backlog.requests import CancelPending
from ledger.backlog.views import CanceledBacklog
from ledger.controls.commands import record_flag, record_pause, record_resume
from ledger.controls.requests import FlagChange, PauseRequest, ResumeRequest
from ledger.controls.views import FlagView, PausesView
from ledger.domain.refusals import Code
from ledger.service.runner import Answer

routes = Routes("Controls")


@routes.query("/v1/status", Permission.READ_ALL)
async def get_status(call: Call) -> status.Status:
    """Everything that someone on call asks first."""
    return await status.read_status(call.services)


@routes.query("/v1/processing", Permission.READ_ALL, (Code.REPORTS_BEHIND,))
async def get_processing(call: Call) -> status.Processing:
    """Who paused and why, what waits, and which waiting charges look alike. Read it before resuming."""
    return await status.read_processing(call.services)


@routes.command("/v1/processing/pause", Permission.OPERATE, PausesView, {200: "Every instance has stopped."})
async def pause_processing(call: Call, body: PauseRequest) -> Answer:
    """No call that moves money in the scope begins. Commands are still accepted, and look-ups go on."""
    return await record_pause(call.services.log, call.caller, body)


@routes.command(
    "/v1/processing/resume", Permission.ADMINISTER, PausesView, {200: "The pauses that remain."}, (Code.CATCHING_UP,)
)
async def resume_processing(call: Call, body: ResumeRequest) -> Answer:
    """Everything that waited is sent. Name the `pauses` that you saw, or every one in the scope is lifted."""
    return await record_resume(call.services.log, call.caller, body)


@routes.command("/v1/processing/cancel-pending", Permission.ADMINISTER, CanceledBacklog, {200: "What was dropped."})
async def cancel_backlog(call: Call, body: CancelPending) -> Answer:
    """Cancels what was requested in the period and still waits, or only its look-alikes. Works while paused."""
    return await cancel_pending(call.services, call.caller, body)


@routes.query("/v1/flags", Permission.READ_ALL, (Code.REPORTS_BEHIND,))
async def list_flags(call: Call) -> status.FlagsPage:
    """Each flag, and how the charges that it touched fared beside the rest."""
    return await status.read_flags(call.services)


@routes.command("/v1/flags/{name}", Permission.ADMINISTER, FlagView, {200: "The flag."}, (Code.CHANGE_FREEZE,))
async def set_flag(call: Call, name: str, body: FlagChange) -> Answer:
    """New charges for `percent` of references get the value. Raising a flag is refused during the freeze."""
    settings = call.services.settings
    return await record_flag(call.services.log, call.caller, name, body, settings.freeze, settings.timezone)
