"""What callers may send, checked the same way whichever door it comes through."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from ledger.domain.emails import mailbox
from ledger.domain.money import EXPONENTS, MAX_AMOUNT
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.domain.text import (
    is_storable,
    looks_like_card_number,
    masked,
    storable,
)

# Names that say "card number". A loyalty card's or an order's number says something else.
_CARD_FIELD = re.compile(
    r"(^|(credit|debit|payment|bank|full|customer).?)card.?(num(ber)?|no|nr)?$"
    r"|(?<![a-z])(cc|pan)(?![a-z])|^ccn|primary.?account.?number|^payment_method$|^number$"
)
_SECURITY_CODE_FIELD = re.compile(r"cv[vc]")
_MAX_ERRORS = 20
# Where pydantic's own message speaks of Python.
_PROBLEMS = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "too_short": "must have at least {min_length:,} entries",
    "too_long": "must have at most {max_length:,} entries",
    "greater_than": "must be more than {gt}",
    "string_pattern_mismatch": "is not in the expected form",
    **dict.fromkeys(("tuple_type", "list_type", "set_type", "frozen_set_type"), "must be a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be an object"),
}


def checked(test: Any, message: str) -> AfterValidator:
    def check(value: str) -> str:
        if not test(value):
            raise ValueError(message)
        return value

    return AfterValidator(check)


def masking(mask: Callable[[str], str], limit: int) -> AfterValidator:
    """A mask can be longer than what it hides, and the provider's limit still holds."""
    return AfterValidator(lambda text: mask(text)[:limit])


def _trimmed(value: object) -> object:
    return value.strip() or None if isinstance(value, str) else value


def _deliverable(address: str) -> str:
    mailbox(address)
    return address


def _known_currency(code: str) -> str:
    if not code.isascii() or code.upper() not in EXPONENTS:
        raise ValueError("must be an ISO 4217 currency code, such as USD")
    return code.upper()


def _time_as_text(value: object) -> object:
    if isinstance(value, datetime) or (isinstance(value, str) and re.match(r"\d{4}-", value)):
        return value
    raise ValueError("must be an RFC 3339 time, such as 2026-12-18T16:40:00Z")


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("must lie between the years 1970 and 9000")
    return moment.astimezone(UTC)


def after_start(end: datetime | None, info: ValidationInfo) -> datetime | None:
    if end and (start := info.data.get("start")) and end <= start:
        raise ValueError("must be later than `from`")
    return end


Storable = checked(is_storable, "must not hold NUL or a lone surrogate")
Name = Annotated[str, Field(min_length=1, max_length=255), Storable, checked(str.strip, "must not be blank")]
Prose = Annotated[str, Field(max_length=1000), Storable, masking(masked, 1000)]
Reason = Annotated[
    str,
    Field(min_length=1, max_length=1000),
    Storable,
    checked(str.strip, "must not be blank"),
    masking(masked, 1000),
]
Amount = Annotated[int, Field(strict=True, gt=0, le=MAX_AMOUNT, description="In ISO 4217 minor units.")]
Currency = Annotated[str, Field(min_length=3, max_length=3), AfterValidator(_known_currency)]
Time = Annotated[AwareDatetime, BeforeValidator(_time_as_text), AfterValidator(_in_utc)]
_Address = Annotated[str, Field(max_length=254), Storable, AfterValidator(_deliverable)]
Email = Annotated[_Address, BeforeValidator(_trimmed)]
OptionalEmail = Annotated[_Address | None, BeforeValidator(_trimmed)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Empty(Body):
    pass


class OptionalReason(Body):
    """No more than a reason could be lost with this body, so it may be left out."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "Checked against the shop's orders"}]})

    reason: Reason | None = None


Model = TypeVar("Model", bound=BaseModel)


def refuse_card_data(given: object) -> None:
    if field := next(_card_fields(given, ""), None):
        message = "looks like card data. Send a token from Stripe Elements, never the card itself"
        raise invalid(_shown(field), message, Code.CARD_NUMBER_REFUSED)


def parse(model: type[Model], given: object) -> Model:
    refuse_card_data(given)
    return validated(model, given)


def validated(model: type[Model], given: object) -> Model:
    """Refuses with every bad field named, and never repeats a value: one might be a card number."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise refusal_for(error.errors(include_url=False, include_input=False)) from None


def refusal_for(problems: Any) -> Refusal:
    errors = [
        {
            "field": _shown(".".join(str(part) for part in problem["loc"] if part != "[key]")) or "body",
            "message": _in_plain_words(problem),
        }
        for problem in problems[:_MAX_ERRORS]
    ]
    detail = "; ".join(f"{error['field']}: {error['message']}" for error in errors)
    return Refusal(Code.INVALID_REQUEST, detail, errors=errors)


def _in_plain_words(problem: Any) -> str:
    limits = problem.get("ctx", {})
    if problem["type"] in ("too_short", "string_too_short") and limits["min_length"] == 1:
        return "must not be empty"
    if template := _PROBLEMS.get(problem["type"]):
        return template.format_map(limits)
    return re.sub(r"^(Input|String) should", "must", problem["msg"].removeprefix("Value error, "))


def _shown(field: str) -> str:
    return re.sub(r"\d{12,}", "...", storable(field[:200]))


def _card_fields(given: object, path: str, depth: int = 0) -> Iterator[str]:
    if not isinstance(given, dict) or depth > 3:
        return
    for name, value in given.items():
        if isinstance(value, dict):
            yield from _card_fields(value, f"{path}{name}.", depth + 1)
        elif isinstance(value, str | int) and (text := str(value)).lstrip()[:1].isdigit():
            if looks_like_card_number(text) and _CARD_FIELD.search(name.lower()):
                yield path + name
            if text.isdigit() and len(text) in (3, 4) and _SECURITY_CODE_FIELD.search(name.lower()):
                yield path + name
