"""Taking the log away, to be checked elsewhere."""

from fastapi.responses import StreamingResponse

from api.http.guards import Call, Routes
from api.http.parameters import AsOf, AtPosition
from ledger.access.rules import Permission
from projections.audit.checkpoints import Checkpoint, take_checkpoint
from projections.audit.export import export

routes = Routes("Audit")

_JSON_LINES = "application/x-ndjson"
_EXPORTED = {
    "description": "One event to a line, oldest first.",
    "content": {_JSON_LINES: {"schema": {"type": "string"}}},
    "headers": {
        "Onceledger-Position": {"description": "The last line's position.", "schema": {"type": "integer"}},
        "Onceledger-Hash": {"description": "The last line's hash.", "schema": {"type": "string"}},
    },
}


@routes.query("/v1/checkpoint", Permission.READ_ALL)
async def get_checkpoint(call: Call, at_position: AtPosition = None, as_of: AsOf = None) -> Checkpoint:
    """The log's last position and its hash. Kept elsewhere, it exposes any later change to what came before."""
    return await take_checkpoint(call.services.store, at_position, as_of)


@routes.query("/v1/export", Permission.READ_ALL, response_class=StreamingResponse, responses={200: _EXPORTED})
async def export_log(call: Call, at_position: AtPosition = None, as_of: AsOf = None) -> StreamingResponse:
    """The whole log as JSON Lines, for `onceledger verify` and `replay`. Here `data` is the very text hashed."""
    last = await take_checkpoint(call.services.store, at_position, as_of)
    headers = {
        "Content-Disposition": f'attachment; filename="onceledger-{last.position}.jsonl"',
        "Onceledger-Position": str(last.position),
        "Onceledger-Hash": last.hash,
    }
    return StreamingResponse(export(call.services.database, last.position), headers=headers, media_type=_JSON_LINES)
