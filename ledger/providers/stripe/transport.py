"""What the adapter needs from the network: one request, and one reply or none."""

from typing import Any, NamedTuple, Protocol

from ledger.providers.interface import Permit, Unknown, Withheld

Json = dict[str, Any]

# Part of what is sent under a provider key, so changing it needs care for the calls that are in doubt.
API_VERSION = "2026-12-16.endive"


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
