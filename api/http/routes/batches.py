"""Many charges in one request."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

import orjson
from pydantic import Field, SkipValidation

from api.http.guards import Call, Routes, checked_key
from api.http.problems import Problem, problem_document
from ledger.access.rules import Permission
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.payments.commands import KeyedRequest
from ledger.payments.requests import NewCharge
from ledger.payments.views import ChargeView
from ledger.service.requests import Body, parse
from ledger.service.runner import Answer, Caller
from ledger.service.views import View

routes = Routes("Charges")
router = routes.router

MAX_CHARGES = 1000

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
)
async def create_charges(call: Call, body: Batch) -> Answer:
    """Each charge is treated exactly as if sent alone. After a 503, send the same batch again."""
    begun = []
    for first in range(0, len(body.charges), _CHARGES_PER_TURN):
        begun.append(asyncio.create_task(_answer_each(call, body.charges[first : first + _CHARGES_PER_TURN])))
        await asyncio.sleep(0)
    items = []
    for outcomes in await asyncio.gather(*begun, return_exceptions=True):
        if isinstance(outcomes, BaseException):
            raise outcomes
        items += outcomes
    return Answer(200, orjson.dumps({"data": items}).decode())


async def _answer_each(call: Call, charges: Sequence[object]) -> list[dict[str, Any]]:
    read = [_read(call.key.name, given) for given in charges]
    outcomes = iter(await call.services.payments.charge_each([o for o in read if not isinstance(o, Refusal)]))
    return [_item(order if isinstance(order, Refusal) else next(outcomes)) for order in read]


def _read(actor: str, given: object) -> KeyedRequest | Refusal:
    key = given.pop("idempotency_key", None) if isinstance(given, dict) else None
    if not isinstance(key, str):
        return invalid("idempotency_key", "is required of each charge, as text", Code.IDEMPOTENCY_KEY_REQUIRED)
    try:
        request = parse(NewCharge, given)
        return Caller.with_key(actor, checked_key("idempotency_key", key), "/v1/charges", given), request
    except Refusal as refusal:
        return refusal


def _item(outcome: Answer | BaseException) -> dict[str, Any]:
    if isinstance(outcome, Answer):
        return {"status": outcome.status, "replayed": outcome.replayed, "body": orjson.Fragment(outcome.body)}
    if isinstance(outcome, Refusal) and outcome.code.status < 500:
        return {"status": outcome.code.status, "replayed": False, "body": problem_document(outcome)}
    raise outcome
