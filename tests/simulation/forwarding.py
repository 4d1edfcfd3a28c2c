"""Between the guard's raw calls and the requests that the sandbox's model takes."""

from urllib.parse import urlencode

import orjson

from ledger.providers.stripe.sandbox.forms import decode_form
from ledger.providers.stripe.transport import RawReply, RawRequest, Reply, Request


def post(path, fields, key):
    """As a Stripe library sends it."""
    return RawRequest("POST", path, b"", urlencode(fields).encode(), {"idempotency-key": key} if key else {})


class Forwarder:
    def __init__(self, send):
        self._send = send

    async def forward(self, raw, timeout_seconds):
        reply = await self._send(_decoded(raw), timeout_seconds)
        if not isinstance(reply, Reply):
            return reply
        return RawReply(
            reply.status, orjson.dumps(reply.body), {"idempotent-replayed": "true"} if reply.replayed else {}
        )


def _decoded(raw):
    params = decode_form((raw.query or raw.body).decode())
    params |= {name: int(params[name]) for name in ("amount", "amount_to_capture") if name in params}
    return Request(raw.method, raw.path, params, raw.headers.get("idempotency-key"))


def is_no(reply):
    """Whether the caller takes it that this call moved no money."""
    code = shown_in(reply)[1].get("code")
    has_moved = code in ("refund_repeated", "reference_refunded")  # and perhaps by this very call
    return (400 <= reply.status < 500 and not has_moved) or code in ("paused", "database_unavailable")


def shown_in(reply):
    """The object that an answer hands to its caller, and the error if it is one."""
    body = orjson.loads(reply.body)
    error = body.get("error", {})
    return (body if "id" in body else error.get("payment_intent")), error
