"""Which waiting work to cancel."""

from typing import Self

from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator

from ledger.controls.rules import Reach
from ledger.service.requests import Body, Reason, Time, after_start


class CancelPending(Body):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"from": "2026-12-18T16:40:00Z", "to": "2026-12-18T17:00:00Z", "reason": "Bad job", "dry_run": True}
            ]
        }
    )

    start: Time = Field(alias="from", description="Inclusive, by when the charge or refund was requested.")
    end: Time = Field(alias="to", description="Exclusive.")
    reason: Reason
    scope: Reach = "charges"
    look_alikes: StrictBool = Field(
        False,
        description="Drop only the charges that are alike in all but the reference to another that waits or has paid. "
        "A payer who has not paid keeps one.",
    )
    window: int = Field(600, strict=True, ge=0, le=86400, description="How close look-alikes must be, in seconds.")
    dry_run: StrictBool = False

    _ordered = field_validator("end")(after_start)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.look_alikes and self.scope != "charges":
            raise ValueError("only charges have look-alikes, so the scope must be charges")
        if "window" in self.model_fields_set and not self.look_alikes:
            raise ValueError("a window is only for dropping look-alikes")
        return self
