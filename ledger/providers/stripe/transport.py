"""What the adapter needs from the network: one request, and one reply or none."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ledger.providers.interface import Permit, Unknown, Withheld

Json = dict[str, Any]

# Part of what is sent under a provider key, so changing it needs care for the calls that are in doubt.
API_VERSION = "2026-12-16.endive"
FORM = "application/x-www-form-urlencoded"


class Request(NamedTuple):
    method: str
    path: str
    params: Json
    key: str | None = None


class Reply(NamedTuple):
    status: int
    body: Json
    replayed: bool = False
    should_retry: bool | None = None  # None when Stripe did not say
    request_id: str | None = None


class Transport(Protocol):
    async def send(
        self, request: Request, timeout_seconds: float, permit: Permit | None = None
    ) -> Reply | Unknown | Withheld: ...


class RawRequest(NamedTuple):
    """A call as a Stripe library sends it. Header names are in lower case."""

    method: str
    path: str
    query: bytes = b""
    body: bytes = b""
    headers: Mapping[str, str] = {}


class RawReply(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str] = {}


class Forwarder(Protocol):
    async def forward(self, request: RawRequest, timeout_seconds: float) -> RawReply | Unknown:
        """Sends it once, as it is but for the API key."""


def json_object(body: bytes) -> Json | None:
    try:
        found = json.loads(body)  # orjson would refuse a whole answer for half an emoji in a description
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def reply_of(raw: RawReply) -> Reply | Unknown:
    answer = json_object(raw.body)
    # An error's status and headers count even when a gateway wrote its body.
    if raw.status < 400 and (answer is None or raw.status >= 300):
        return Unknown("unreadable_answer")
    return Reply(
        raw.status,
        answer or {},
        replayed=raw.headers.get("idempotent-replayed") == "true",
        should_retry={"true": True, "false": False}.get(raw.headers.get("stripe-should-retry", "")),
        request_id=raw.headers.get("request-id"),
    )
