"""Erasing email addresses."""

from api.http.guards import Call, Routes
from api.workflows.erasures import ErasureView, NewErasure, erase
from ledger.access.rules import Permission
from ledger.domain.refusals import Code
from ledger.service.runner import Answer

routes = Routes("Erasure")


@routes.command(
    "/v1/erasures", Permission.ADMINISTER, ErasureView, {200: "It is done."}, (Code.NOT_FOUND, Code.SEVERAL_ADDRESSES)
)
async def create_erasure(call: Call, body: NewErasure) -> Answer:
    """Erases a customer's addresses, or a guest's, for good. No report changes, and the log still verifies."""
    return await erase(call.services.log, call.services.reader, call.caller, body)
