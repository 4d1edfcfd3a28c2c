"""Many charges in one request."""

import asyncio
from typing import Annotated, Any

import orjson
from pydantic import Field, SkipValidation

from api.http.guards import Call, Routes, checked_key
from api.http.problems import Problem, problem_document, status_of
from ledger.access.rules import Permission
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.payments.requests import NewCharge
from ledger.payments.views import ChargeView
from ledger.service.requests import Body, parse
from ledger.service.runner import Answer, Caller
from ledger.service.views import View

routes = Routes("Charges")

MAX_CHARGES = 1000
# Of the pool of commands.
PLACES = 200

# Giving way this often lets checkouts through, and has the database store some charges while the next are decided.
_CHARGES_PER_TURN = 16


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
    places=PLACES,
)
async def create_charges(call: Call, body: Batch) -> Answer:
    """Each charge is treated exactly as if sent alone. After a 503, send the same batch again."""
    answering = []
    async with asyncio.TaskGroup() as tasks:
        for given in body.charges:
            answering.append(tasks.create_task(_answer(call, given)))
            if len(answering) % _CHARGES_PER_TURN == 0:
                await asyncio.sleep(0)
    return Answer(200, orjson.dumps({"data": [_item(task.result()) for task in answering]}).decode())


async def _answer(call: Call, given: object) -> Answer | Refusal:
    key = given.pop("idempotency_key", None) if isinstance(given, dict) else None
    if not isinstance(key, str):
        return invalid("idempotency_key", "is required of each charge, as text", Code.IDEMPOTENCY_KEY_REQUIRED)
    try:
        request = parse(NewCharge, given)
        caller = Caller.with_key(call.key.name, checked_key("idempotency_key", key), "/v1/charges", given)
        return await call.services.payments.charge(caller, request, "bulk")
    except Refusal as refusal:
        return refusal


def _item(outcome: Answer | Refusal) -> dict[str, Any]:
    if isinstance(outcome, Answer):
        return {"status": outcome.status, "replayed": outcome.replayed, "body": orjson.Fragment(outcome.body)}
    if not outcome.code.is_temporary:
        return {"status": status_of(outcome.code), "replayed": False, "body": problem_document(outcome)}
    raise outcome
