"""Gives each request an id and a log line, and turns an unexpected error into a problem document."""

import random
import re
import time

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.http.problems import problem_response
from ledger.domain.refusals import Code, Refusal

logger = structlog.get_logger()

_USABLE_ID = re.compile(rb"[\w-]{8,64}")
_PROBES = ("/healthz", "/readyz")


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        request_id = given if _USABLE_ID.fullmatch(given) else b"req_%024x" % random.getrandbits(96)
        structlog.contextvars.bind_contextvars(request_id=request_id.decode())
        began, status = time.monotonic(), 0

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        except Exception:
            logger.exception("request_failed")
            if status:
                raise
            refusal = Refusal(Code.INTERNAL_ERROR, "Send the same request again, with the same key.")
            await problem_response(refusal)(scope, receive, stamped)
        if status != 200 or scope["path"] not in _PROBES:
            _log(scope, status, time.monotonic() - began)


def _log(scope: Scope, status: int, seconds: float) -> None:
    """The route's pattern stands in for the path, which is the caller's text and could hold anything."""
    why = {}
    if refusal := scope.get("refusal"):
        why = {"code": refusal.code.slug, "cause": getattr(refusal, "cause", None)}
    route = getattr(scope.get("route"), "path", None)
    milliseconds = round(seconds * 1000, 1)
    logger.info(
        "request",
        method=scope["method"],
        route=route,
        status=status,
        ms=milliseconds,
        actor=scope.get("actor"),
        **why,
    )
