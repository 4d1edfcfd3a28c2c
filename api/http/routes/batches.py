"""Many charges in one request."""

import asyncio
from typing import Annotated, Any

import orjson
from pydantic import Field, SkipValidation

from api.http.problems import Problem, problem_document
from api.http.routing import Call, Routes, checked_key
from ledger.domain.access import Permission
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.log import Answer, Caller
from ledger.service.requests import Body, NewCharge, parse
from ledger.service.views import ChargeView, View

routes = Routes("Charges")
router = routes.router

MAX_CHARGES = 1000

# Giving way this often lets checkouts through, and has the database store some charges while the next are decided.
_CHARGES_PER_TURN = 8


class KeyedCharge(NewCharge):
    idempotency_key: str = Field(min_length=1, max_length=255)


class Batch(Body):
    # Each is checked on its own, so that a bad one refuses only itself.
    charges: Annotated[list[SkipValidation[KeyedCharge]], Field(min_length=1, max_length=MAX_CHARGES)]


class BatchItem(View):
    status: int = Field(description="What `POST /v1/charges` would have answered.")
    replayed: bool
    body: ChargeView | Problem


class BatchAnswer(View):
    data: list[BatchItem] = Field(description="In the order sent.")


@routes.command(
    "/v1/charges/batch",
    Permission.CHARGE,
    BatchAnswer,
    {200: "An answer for each charge."},
    needs_key=False,
    max_bytes=4 * 1024 * 1024,
)
async def create_charges(call: Call, body: Batch) -> Answer:
    """Each charge is treated exactly as if sent alone. After a 503, send the same batch again."""
    begun = []
    for count, given in enumerate(body.charges, 1):
        begun.append(asyncio.create_task(_one(call, given)))
        if count % _CHARGES_PER_TURN == 0:
            await asyncio.sleep(0)
    items = await asyncio.gather(*begun, return_exceptions=True)
    for item in items:
        if isinstance(item, BaseException):
            raise item
    return Answer(200, orjson.dumps({"data": items}).decode())


async def _one(call: Call, given: Any) -> dict[str, Any]:
    try:
        key = given.pop("idempotency_key", None) if isinstance(given, dict) else None
        if not isinstance(key, str):
            raise invalid("idempotency_key", "is required of each charge, as text", Code.IDEMPOTENCY_KEY_REQUIRED)
        request = parse(NewCharge, given)
        caller = Caller.with_key(call.key.name, checked_key("idempotency_key", key), "/v1/charges", given)
        answer = await call.services.payments.charge(caller, request, bulk=True)
    except Refusal as refusal:
        if refusal.code.status >= 500:
            raise
        return {"status": refusal.code.status, "replayed": False, "body": problem_document(refusal)}
    return {"status": answer.status, "replayed": answer.replayed, "body": orjson.Fragment(answer.body)}
