"""What an operator may ask of the pause and the flags."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator

from ledger.controls.rules import (
    Reach,
)
from ledger.service.requests import Body, Name, Reason


class PauseRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "Customers report double charges"}]})

    scope: Reach = Field("charges", description="`charges` leaves refunds running, so that a cleanup can go on.")
    reason: Reason


class ResumeRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The retry job is fixed"}]})

    scope: Reach = "all"
    pauses: tuple[Name, ...] | None = Field(
        None,
        description="The ids of the pauses that you saw. Any other stays. By default, all in the scope are lifted.",
    )
    reason: Reason | None = None
    skip_catch_up: StrictBool = Field(
        False, description="End a hold though the provider cannot be read. Forgotten orders may be charged again."
    )

    @model_validator(mode="after")
    def _says_why(self) -> Self:
        if self.skip_catch_up and not self.reason:
            raise ValueError("skipping the catch-up needs a reason")
        return self


class FlagChange(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"value": 10, "percent": 5, "reason": "Fail faster"}]})

    value: Annotated[float, Field(strict=True)] | Name | None = Field(None, description="By default, as it is.")
    percent: int = Field(strict=True, ge=0, le=100, description="Of references. 0 turns the flag off.")
    reason: Reason
    override_freeze: StrictBool = False
