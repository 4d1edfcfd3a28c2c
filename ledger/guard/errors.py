"""What the guard answers by itself, in the shape that Stripe's libraries expect."""

import json
from datetime import datetime

from ledger.domain.refusals import Code, Refusal
from ledger.providers.stripe.transport import Json, RawReply

_STATUSES = {
    Code.UNAUTHENTICATED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.REQUEST_TIMEOUT: 408,
    Code.BODY_TOO_LARGE: 413,
}
_TYPES = {"idempotency_key_reused": "idempotency_error"}


class GuardError(Exception):
    """`earlier` is when the payment or refund that stood in the way was made."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        earlier: datetime | None = None,
        should_retry: bool = True,
    ) -> None:
        super().__init__(code)
        self.status, self.code, self.message, self.param, self.earlier = status, code, message, param, earlier
        self.should_retry = should_retry and status >= 500

    @classmethod
    def of(cls, refusal: Refusal) -> "GuardError":
        status = 503 if refusal.code.is_temporary else _STATUSES.get(refusal.code, 400)
        return cls(status, refusal.code.slug, refusal.detail)

    def reply(self) -> RawReply:
        kind = "api_error" if self.status >= 500 else _TYPES.get(self.code, "invalid_request_error")
        error = {"type": kind, "code": self.code, "message": f"Onceledger: {self.message}", "param": self.param}
        return error_reply(self.status, error, self.should_retry)


def error_reply(status: int, error: Json, should_retry: bool = False) -> RawReply:
    body = json.dumps({"error": {name: value for name, value in error.items() if value is not None}})
    return RawReply(
        status, body.encode(), {"content-type": "application/json", "stripe-should-retry": str(should_retry).lower()}
    )


def unreadable(param: str | None, why: str) -> GuardError:
    return GuardError(400, "invalid_request", f"{param or 'A parameter'} {why}.", param)


def past_refund_limit(why: str) -> GuardError:
    message = f"{why} No refund was made. Ask for it in the ledger's console or API, where an admin can approve it."
    return GuardError(403, "refund_limit_exceeded", message)


def outcome_unknown(why: str = "Stripe gave no clear answer.") -> GuardError:
    return GuardError(503, "outcome_unknown", f"{why} This is not a failure. Send the same request again.")
