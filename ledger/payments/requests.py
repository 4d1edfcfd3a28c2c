"""What callers may ask of a payment."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationInfo,
    field_validator,
)

from ledger.domain.money import CURRENT
from ledger.domain.text import (
    holds_email,
    url_without_emails,
    without_emails,
)
from ledger.domain.values import Choice, RefundReason
from ledger.service.requests import (
    Amount,
    Body,
    Currency,
    Name,
    OptionalEmail,
    Prose,
    Reason,
    Storable,
    Time,
    checked,
    masking,
)


def _still_in_use(code: str) -> str:
    if code not in CURRENT:
        raise ValueError(f"must be a currency in use, and ISO 4217 has withdrawn {code}")
    return code


def _not_null(number: object, leaving_out: str) -> BeforeValidator:
    """JavaScript writes NaN as null, so a sum that went wrong would stand for leaving the field out."""

    def check(given: object) -> object:
        if given is None:
            raise ValueError(f"must be a whole number, not null. Leave it out to {leaving_out}")
        return given

    return BeforeValidator(check, json_schema_input_type=number)


AmountOrAll = Annotated[Amount | None, _not_null(Amount, "mean the whole amount")]
Version = Annotated[int, Field(strict=True, ge=0)]

NoEmail = checked(
    lambda text: not holds_email(text),
    "must not be an email address, which could never be erased from the log; send that as `email`",
)

# A mask would hide who it was, so an address is refused.
Person = Annotated[
    Name,
    checked(lambda name: not holds_email(name), "must not hold an email address, which the log could never erase"),
]

MetadataName = Annotated[
    str,
    Field(min_length=1, max_length=40),
    Storable,
    checked(lambda name: not name.startswith("onceledger_"), "must not begin with onceledger_"),
    checked(lambda name: "[" not in name and "]" not in name, "must not hold square brackets"),
]


# A long order number can look like a card's, so only addresses are masked here.
MetadataValue = Annotated[str, Field(max_length=500), Storable, masking(without_emails, 500)]

Metadata = Annotated[dict[MetadataName, MetadataValue], Field(max_length=40)]

DescriptorSuffix = Annotated[
    str,
    Field(min_length=1, max_length=22),
    checked(re.compile(r"""[^<>\\'"*\x00-\x1f]+""").fullmatch, "must not hold control characters or < > \\ ' \" *"),
    masking(without_emails, 22),
]


ReturnUrl = Annotated[
    str,
    Field(max_length=2000),
    Storable,
    checked(re.compile(r"[A-Za-z][\w+.-]*://\S+").fullmatch, "must be a full URL"),
    AfterValidator(url_without_emails),
]


class NewCharge(Body):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "reference": "order-1001",
                    "amount": 4999,
                    "currency": "ZAR",
                    "customer": "c-42",
                    "payment_method": "pm_card_visa",
                }
            ]
        }
    )

    reference: Name = Field(description="The thing charged for. It has at most one live charge.")
    amount: Amount
    currency: Annotated[Currency, AfterValidator(_still_in_use)]
    customer: Name = Field(description="Your own id for the customer. One that holds an address is kept as a digest.")
    payment_method: Annotated[Name, NoEmail] = Field(description="A `pm_...`, or a `ctoken_...` from Stripe Elements.")
    provider_customer: Annotated[Name, NoEmail] | None = Field(None, description="Stripe's `cus_...`, for saved cards.")
    email: OptionalEmail = Field(None, description="Kept outside the log, so that it can be erased.")
    description: Prose | None = None
    metadata: Metadata | None = None
    statement_descriptor_suffix: DescriptorSuffix | None = None
    capture: StrictBool = Field(True, description="False only holds the amount, to be captured later.")
    customer_present: StrictBool | None = Field(None, description="By default, true only for a `ctoken_...`.")
    save_payment_method: StrictBool = False
    return_url: ReturnUrl | None = None
    expires_at: Time | None = Field(
        None, description="Not confirmed after this. If null or left out: an hour if the customer is there, or never."
    )

    @field_validator("save_payment_method")
    @classmethod
    def _saving_needs_a_customer(cls, save: bool, info: ValidationInfo) -> bool:
        present = _is_present(info.data.get("customer_present"), info.data.get("payment_method", ""))
        if save and not (present and info.data.get("provider_customer")):
            raise ValueError("needs `provider_customer`, and the customer to be present")
        return save

    @property
    def is_customer_present(self) -> bool:
        return _is_present(self.customer_present, self.payment_method)


def _is_present(stated: bool | None, payment_method: str) -> bool:
    return payment_method.startswith("ctoken_") if stated is None else stated


class NewRefund(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"amount": 1000, "reason": "requested_by_customer"}]})

    amount: AmountOrAll = Field(None, description="By default, all that is left.")
    reason: RefundReason | None = Field(None, description="With `fraudulent`, Stripe also blocks the card.")
    note: Prose | None = None
    reference: Name | None = Field(None, description="The thing refunded. It has at most one live refund.")
    on_behalf_of: Person | None = Field(None, description="Your own name or id for the person who asked for it.")
    if_version: Annotated[Version | None, _not_null(Version, "refund at any version")] = Field(
        None, description="Refund only if the charge is still at this `version`."
    )


class Capture(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"amount": 3500}]})

    amount: AmountOrAll = Field(None, description="By default, all that is held. The rest is released.")
    reason: Reason | None = None


class Cancel(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "Out of stock"}]})

    reason: Reason | None = None


class Resolution(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"choice": "mark_failed", "reason": "Stripe's support found no refund"}]}
    )

    choice: Choice
    reason: Reason
