"""HTTP for the guard. Plain ASGI: it has one route, and parses nothing."""

import asyncio
import base64
import binascii
import time
from contextlib import nullcontext

import structlog
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from api.guard.retries import Retries
from api.http.bodies import read_body
from api.http.capacity import Capacity
from ledger.access.keys import Keys
from ledger.access.rules import ApiKey, Permission
from ledger.domain.refusals import Code, Refusal
from ledger.guard.errors import GuardError
from ledger.guard.guard import NO_ROUTE, Guard, Handled
from ledger.guard.routes import route_of
from ledger.guard.tally import CallTally
from ledger.guard.watching import ObservedCall, observe_call
from ledger.providers.stripe.transport import RawReply, RawRequest
from ledger.refund_limits.streams import RefundLimits
from ledger.store.database import DatabaseUnavailable

logger = structlog.get_logger()

# A dispute's evidence may hold 150,000 characters.
MAX_BODY_BYTES = 1024 * 1024

_KEYS_WAIT_SECONDS = 2
_KEYS_REST_SECONDS = 1
_PASSED = ("stripe-", "x-stripe-", "idempotency-key", "content-type", "user-agent", "accept-language")
# These describe the connection to Stripe, and not the answer.
_NOT_PASSED_BACK = frozenset(
    (
        "connection",
        "keep-alive",
        "transfer-encoding",
        "content-length",
        "content-encoding",
        "date",
        "set-cookie",
        "alt-svc",
    )
)


class GuardApp:
    def __init__(self, guard: Guard, keys: Keys, refund_limits: RefundLimits, tally: CallTally) -> None:
        self.guard, self._keys, self._refund_limits, self._tally = guard, keys, refund_limits, tally
        self._calls, self._looks = Capacity("calls", 4096), Capacity("looks", 1024)
        self._retries = Retries()
        self._database_away_until = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The server does not cancel this when the caller hangs up, so a call that has begun is finished."""
        began, http, key, request = time.monotonic(), Request(scope, receive), None, None
        try:
            key = await self._let_in(http)
            headers = {name: value for name, value in http.headers.items() if name.startswith(_PASSED)}
            path, body = scope["raw_path"].decode("latin-1"), await read_body(http, MAX_BODY_BYTES)
            request = RawRequest(http.method, path, scope["query_string"], body, headers)
            with self._calls.taken():
                # Once the body is read, the only message left to receive is that the caller has gone.
                async with self._retries.turn(request, receive) if self._may_wait(request) else nullcontext():
                    limits = self._refund_limits if key.refund_limits else None
                    handled = await self.guard.handle(key.name, request, limits)
        except Refusal as refusal:
            handled = Handled(GuardError.of(refusal).reply(), NO_ROUTE, refusal.code.slug)
        except Exception:
            logger.exception("guard_call_failed")
            message = "Something went wrong, and the call may have been carried out. The ledger's log has the details."
            handled = Handled(GuardError(503, "outcome_unknown", message).reply(), NO_ROUTE, "outcome_unknown")
        await _respond(send, handled.reply)
        (logger.debug if handled.outcome == "forwarded" else logger.info)(
            "guard_call",
            route=handled.route.pattern,
            outcome=handled.outcome,
            status=handled.reply.status,
            actor=key and key.name,
            ms=round((time.monotonic() - began) * 1000),
        )
        self._tally.add(await self._look(key, request, handled))

    def _may_wait(self, request: RawRequest) -> bool:
        """What is only passed on is never held back."""
        try:
            return self.guard.context.rules.mode == "enforce" and route_of(request.method, request.path).kind != "other"
        except GuardError:
            return False

    async def _look(self, key: ApiKey | None, request: RawRequest | None, handled: Handled) -> ObservedCall:
        if key and request and handled.route.kind != "other":
            try:
                with self._looks.taken():
                    return await observe_call(self.guard.context, key.name, request, handled)
            except Refusal as refusal:
                logger.warning("guard_call_unrecorded", route=handled.route.pattern, cause=refusal.code.slug)
            except Exception:  # the server would close the connection, on which the next call may have begun
                logger.exception("guard_call_unrecorded", route=handled.route.pattern)
        return ObservedCall(handled.route, handled.outcome)

    async def _let_in(self, http: Request) -> ApiKey:
        secret = _secret(http.headers.get("authorization", ""))
        if not secret or (key := await self._key_with(secret)) is None:
            detail = "Use a key of the ledger's, not Stripe's. `onceledger keys create --role guard` makes one."
            raise Refusal(Code.UNAUTHENTICATED, detail)
        if not key.may(Permission.CALL_THROUGH_GUARD):
            raise Refusal(Code.FORBIDDEN, f"The {key.role} role may not use the guard. Use a key of the guard role.")
        return key

    async def _key_with(self, secret: str) -> ApiKey | None:
        """With the database away, the keys that were last loaded still work, so that other calls still pass."""
        if time.monotonic() >= self._database_away_until:
            try:
                async with asyncio.timeout(_KEYS_WAIT_SECONDS):
                    return await self._keys.authenticate(secret)
            except (TimeoutError, DatabaseUnavailable):
                self._database_away_until = time.monotonic() + _KEYS_REST_SECONDS
        if key := self._keys.last_loaded(secret):
            return key
        raise DatabaseUnavailable("the keys cannot be read")


def _secret(authorization: str) -> str:
    """Stripe takes a key as a bearer token, or as the user name of `curl -u`."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() != "basic":
        return given.strip() if scheme.lower() == "bearer" else ""
    try:
        return base64.b64decode(given.encode("latin-1")).decode("latin-1").partition(":")[0]
    except binascii.Error:
        return ""


async def _respond(send: Send, reply: RawReply) -> None:
    passed = ((name, value) for name, value in reply.headers.items() if name not in _NOT_PASSED_BACK)
    headers = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in passed]
    headers.append((b"content-length", b"%d" % len(reply.body)))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})
