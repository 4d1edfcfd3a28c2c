"""A body is read whole, within a size and a time, or it is refused."""

import asyncio
from contextlib import ExitStack

from fastapi import Request
from starlette.requests import ClientDisconnect

from api.http import capacity
from ledger.domain.refusals import Code, Refusal, invalid

MAX_BODY_BYTES = 64 * 1024
BODY_SECONDS = 15

# Caps them all together, at half of this: anyone may send a large body to the webhook's route, which needs no key.
LARGE_BODY_BYTES = capacity.Capacity("large uploads", 128 * 1024 * 1024)


async def read_body(request: Request, max_bytes: int) -> bytes:
    """All of it, or a refusal."""
    declared = int(request.headers.get("content-length", 0))
    _require_fit(declared, max_bytes)
    body = bytearray()
    try:
        with ExitStack() as held:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    _require_fit(len(body), max_bytes)
                    if len(body) > MAX_BODY_BYTES:
                        held.enter_context(LARGE_BODY_BYTES.taken(len(chunk)))
    except (TimeoutError, ClientDisconnect):
        raise Refusal(Code.REQUEST_TIMEOUT, f"Send the whole body within {BODY_SECONDS} seconds.") from None
    if len(body) < declared:
        raise invalid("body", f"has {len(body)} of the {declared} bytes that Content-Length declares")
    return bytes(body)


def _require_fit(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(Code.BODY_TOO_LARGE, f"Send at most {max_bytes // 1024} KiB.")
