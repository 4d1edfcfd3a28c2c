"""Errors as RFC 9457 problem documents."""

from collections import defaultdict
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema
from starlette.exceptions import HTTPException

from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import refusal_for

MEDIA_TYPE = "application/problem+json"
_STATUSES = {
    Code.INVALID_REQUEST: 400,
    Code.IDEMPOTENCY_KEY_REQUIRED: 400,
    Code.CARD_NUMBER_REFUSED: 400,
    Code.AMOUNT_NOT_SUPPORTED: 400,
    Code.INVALID_SIGNATURE: 400,
    Code.WRONG_MODE: 400,
    Code.UNAUTHENTICATED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.REQUEST_TIMEOUT: 408,
    Code.BODY_TOO_LARGE: 413,
    Code.IDEMPOTENCY_KEY_REUSED: 422,
    Code.INTERNAL_ERROR: 500,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class FieldError(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """A refusal. It changed nothing, and used up no key."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.", json_schema_extra={"enum": [code.slug for code in Code]})
    detail: str = Field(description="What to do, for people.")
    errors: list[FieldError] = Field([], description="What is wrong with each field.")
    charge: str | SkipJsonSchema[None] = Field(
        None, description="The charge that stands in the way, or the one that a reused key was first sent for."
    )
    refund: str | SkipJsonSchema[None] = Field(None, description="The same, for a refund.")
    differs: list[str] = Field([], description="With `reference_in_use`: the names of the terms that differ.")
    addresses: int | SkipJsonSchema[None] = Field(None, description="With `several_addresses`: how many.")
    reconciliations: list[str] = Field([], description="With `not_reconciled`: the runs that found differences.")


def status_of(code: Code) -> int:
    """Most refusals are conflicts with what the ledger holds."""
    return _STATUSES.get(code, 503 if code.is_temporary else 409)


def problem_document(refusal: Refusal) -> dict[str, Any]:
    code = refusal.code
    standard = {"type": f"urn:onceledger:problem:{code.slug}", "title": code.title, "status": status_of(code)}
    return standard | {"code": code.slug, "detail": refusal.detail} | refusal.members


def problem_response(refusal: Refusal, headers: dict[str, str] | None = None) -> Response:
    status = status_of(refusal.code)
    return Response(orjson.dumps(problem_document(refusal)), status, headers or _HEADERS.get(status), MEDIA_TYPE)


async def answer_error(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case Refusal():
            refusal = error
        case RequestValidationError():
            refusal = refusal_for([problem | {"loc": problem["loc"][1:]} for problem in error.errors()])
        case HTTPException(status_code=405):
            refusal = Refusal(Code.METHOD_NOT_ALLOWED, "See /docs for the methods that this route takes.")
            headers = dict(error.headers or {})
        case HTTPException(status_code=404):
            refusal = Refusal(Code.NOT_FOUND, "No such route. See /docs.")
        case _:
            refusal = Refusal(Code.INVALID_REQUEST, "The request could not be read.")
    request.scope["refusal"] = refusal
    return problem_response(refusal, headers)


def documented(*codes: Code) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI `responses` for these refusals."""
    by_status: dict[int, list[Code]] = defaultdict(list)
    for code in codes:
        by_status[status_of(code)].append(code)
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {
            "description": "\n".join(f"- `{code.slug}`: {code.title}" for code in same),
            "content": content,
        }
        for status, same in sorted(by_status.items())
    }
