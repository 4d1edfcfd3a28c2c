"""What a person may ask of a plan."""

from typing import Annotated

from pydantic import ConfigDict, Field, StrictBool, field_validator

from ledger.domain.events.cleanups import Confidence, Criteria, Keep
from ledger.service.requests import Body, Name, Time, after_start

MAX_ITEMS = 20_000

_USUAL = Criteria()


class NewCleanup(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"confidence": ["certain"], "keep": "earliest"}]})

    start: Time | None = Field(None, alias="from", description="Inclusive. Groups are chosen as for the report.")
    end: Time | None = Field(None, alias="to", description="Exclusive.")
    window: int = Field(_USUAL.window_seconds, strict=True, ge=0, le=366 * 86400, description="In seconds.")
    confidence: Annotated[tuple[Confidence, ...], Field(min_length=1, max_length=3)] = _USUAL.confidence
    look_alikes: StrictBool = Field(
        False, description="Of the `possible` ones, take those that are alike in all but the reference, and no others."
    )
    keep: Keep = _USUAL.keep
    keep_ids: tuple[Name, ...] = Field((), description="Charges to keep, by our id or the provider's.")
    exclude: tuple[Name, ...] = Field((), description="Charges not to refund, or groups to leave alone.")
    notify: StrictBool = _USUAL.notify

    _ordered = field_validator("end")(after_start)

    @property
    def criteria(self) -> Criteria:
        return Criteria(window_seconds=self.window, **self.model_dump(exclude={"window", "keep_ids", "exclude"}))
