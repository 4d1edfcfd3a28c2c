"""What an error from Stripe says about the request, and about its idempotency key."""

import re

from ledger.domain.text import storable, without_emails
from ledger.providers.interface import Unknown
from ledger.providers.stripe.transport import Json, Reply

KEY_REFUSED = (401, 403)
# Answered before the request runs, so never stored under its key.
_TURNED_AWAY = (*KEY_REFUSED, 409, 429)
_API_KEY = re.compile(r"\b[sr]k_(?:test|live)_[\w*.-]*[\w*]")
_PERMISSION = re.compile(r"\b(?:rak_)?([a-z_]+_(?:read|write))\b")
_MAX_MESSAGE = 500


def error_of(reply: Reply) -> Json:
    error = reply.body.get("error")
    return error if isinstance(error, dict) else {}


def message_of(reply: Reply) -> str:
    """Stripe's own words, fit to be stored and shown. They may quote part of the API key."""
    message = str(error_of(reply).get("message") or "")[:_MAX_MESSAGE]
    return without_emails(storable(_API_KEY.sub("[key]", message)))


def missing_permissions(reply: Reply) -> list[str]:
    return _PERMISSION.findall(message_of(reply)) if reply.status == 403 else []


def is_refusal(reply: Reply) -> bool:
    """Whether Stripe judged the request and said no."""
    error = error_of(reply)
    is_busy = reply.should_retry or error.get("code") in ("rate_limit", "lock_timeout")
    return bool(error) and reply.status in (400, 402, 404) and not is_busy


def no_verdict(reply: Reply) -> Unknown:
    """Only a person can mend a refused API key, so that cause carries Stripe's message, which says how."""
    cause = f"http_{reply.status}"
    if reply.status in KEY_REFUSED and (message := message_of(reply)):
        cause += f": {message}"
    return Unknown(cause, key_spent=_is_stored(reply))


def _is_stored(reply: Reply) -> bool:
    if reply.replayed:
        return True
    if reply.status in _TURNED_AWAY:
        return False
    if reply.should_retry is not None:
        return not reply.should_retry
    return reply.status == 500 and bool(error_of(reply))  # one with no error in it came from a gateway
