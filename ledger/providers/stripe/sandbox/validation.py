"""What Stripe refuses before it runs a request. Such a refusal is not stored under the idempotency key."""

import re
import unicodedata

from ledger.providers.stripe.sandbox.books import SandboxError
from ledger.providers.stripe.sandbox.forms import is_true
from ledger.providers.stripe.transport import Json, Request

_LARGEST_AMOUNT = 10**12 - 1
_ONLY_WITH_CONFIRM = ("off_session", "error_on_requires_action", "mandate", "mandate_data", "return_url")


def validate(request: Request) -> None:
    params = request.params
    if len(request.key or "") > 255:
        raise _invalid("Idempotency-Key", "is longer than 255 characters")
    if request.path == "/v1/payment_intents":
        _validate_new_intent(params)
    for name in params.keys() & {"amount", "amount_to_capture"}:
        if not str(params[name]).isdecimal() or not int(params[name]):
            raise _invalid(name, "must be a positive integer", "parameter_invalid_integer")
        if int(params[name]) > _LARGEST_AMOUNT:
            raise _invalid(name, "has more than twelve digits", "amount_too_large")
    if not params.get("return_url", "").isascii():
        raise _invalid("return_url", "must have its non-ASCII characters percent-encoded", "url_invalid")
    if "statement_descriptor_suffix" in params:
        _validate_descriptor(params["statement_descriptor_suffix"])
    if "payment_method_types" in params:
        raise _invalid("payment_method_types", "is no longer supported", "payment_method_types_no_longer_supported")
    _validate_metadata(params.get("metadata") or {})
    _validate_metadata(params.get("payment_intent_data", {}).get("metadata") or {})


def _validate_metadata(metadata: Json) -> None:
    if len(metadata) > 50 or any(len(name) > 40 or len(str(value)) > 500 for name, value in metadata.items()):
        raise _invalid("metadata", "takes 50 keys of up to 40 characters, with values of up to 500")


def _validate_new_intent(params: Json) -> None:
    for name in ("amount", "currency"):
        if name not in params:
            raise _invalid(name, "is required", "parameter_missing")
    for name in _ONLY_WITH_CONFIRM:
        if name in params and not is_true(params.get("confirm")):
            raise _invalid(name, "can only be sent with confirm=true")


def _validate_descriptor(suffix: str) -> None:
    letters = (character for character in suffix if character.isalpha())
    if (
        len(suffix) > 22
        or re.search(r"""[<>\\'"*]""", suffix)
        or not re.search("[A-Za-z]", suffix)
        or not all(unicodedata.name(letter, "").startswith("LATIN") for letter in letters)
    ):
        raise _invalid("statement_descriptor_suffix", "must be up to 22 Latin characters, with at least one letter")


def _invalid(name: str, why: str, code: str | None = None) -> SandboxError:
    return SandboxError(400, code, f"{name} {why}.", param=name)
