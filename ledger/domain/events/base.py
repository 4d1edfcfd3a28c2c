"""What all events share: a stored name and schema version that outlive their class."""

from datetime import datetime
from typing import ClassVar

from pydantic import ValidationError

from ledger.domain.refusals import Code, Refusal
from ledger.domain.values import Value

EVENT_CLASSES: dict[tuple[str, int], type["Event"]] = {}

# Listing a million of the errors of a validation would take a gigabyte.
MOST_ERRORS_READ = 20_000
# What a later release's field or value fails with. Any other failure is damage.
_NOT_KNOWN = ("extra_forbidden", "literal_error", "enum", "union_tag_invalid")


class Event(Value):
    """An immutable fact. Rename a class freely, but never its `stored_as`."""

    stored_as: ClassVar[tuple[str, int]]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: object) -> None:
        if "stored_as" in vars(cls) and EVENT_CLASSES.setdefault(cls.stored_as, cls) is not cls:
            raise TypeError(f"two events are stored as {cls.stored_as}")

    def occurred_at(self, now: datetime) -> datetime:
        return now

    def encode(self) -> str:
        return self.model_dump_json(exclude_none=True)


class WitnessedEvent(Event):
    """Something that happened at the provider, perhaps long before we heard of it."""

    provider_time: datetime | None = None

    def occurred_at(self, now: datetime) -> datetime:
        return self.provider_time or now


class UnknownEvent(Refusal):
    """Whatever meets an event that it cannot read stops there: skipping it could move money twice."""

    def __init__(self, name: str, schema: int, field: str | None = None) -> None:
        # Both may come from a file, and be any text.
        name, field = (text and repr(text[:200])[1:-1] for text in (name, field or ""))
        what = f"whose `{field}`" if field else "which"
        detail = f"The log holds {name} (schema {schema}), {what} this release does not know. Upgrade it."
        super().__init__(Code.UNKNOWN_EVENT, detail)


def decode(name: str, schema: int, data: str) -> Event:
    event_class = EVENT_CLASSES.get((name, schema))
    if event_class is None:
        raise UnknownEvent(name, schema)
    try:
        # Straight to the validator: `model_validate_json` adds a fifth to the cost of reading an event.
        event: Event = event_class.__pydantic_validator__.validate_json(data)
    except ValidationError as error:
        errors = error.errors() if error.error_count() <= MOST_ERRORS_READ else []
        if unknown := next((each for each in errors if each["type"] in _NOT_KNOWN), None):
            raise UnknownEvent(name, schema, ".".join(map(str, unknown["loc"]))) from None
        raise
    return event
