"""What a bookkeeper may ask."""

from typing import Annotated

from pydantic import ConfigDict, Field

from ledger.domain.events import books
from ledger.domain.money import MAX_AMOUNT
from ledger.service.requests import Body, Currency, Reason, Time


class OpeningBalance(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"amount": 1250000, "currency": "ZAR", "at": "2026-12-01T00:00:00+02:00"}]}
    )

    amount: Annotated[int, Field(strict=True, ge=-MAX_AMOUNT, le=MAX_AMOUNT)] = Field(
        description="Available and pending together, in minor units. It may be zero or negative."
    )
    currency: Currency
    at: Time


class Reopening(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"from": "2026-11-01T00:00:00+02:00", "reason": "Closed before the import"}]}
    )

    start: Time = Field(alias="from", description="Everything from this on is open again.")
    reason: Reason


class AccountNames(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"format": "xero", "names": {"sales": "200"}}]})

    format: books.Package
    names: dict[str, str] = Field(min_length=1, description="Accounts that are left out keep their names.")
