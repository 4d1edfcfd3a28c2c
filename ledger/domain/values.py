"""The small values that events, state and provider reports share."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

RefundReason = Literal["duplicate", "requested_by_customer", "fraudulent"]
ChargeOperation = Literal["create", "confirm", "capture", "cancel"]
Operation = Literal[ChargeOperation, "refund", "look"]  # a read is stored as `look`
ReviewKind = Literal[
    "amount_mismatch",
    "unknown_status",
    "late_success",
    "refund_untraced",
    "refund_after_restore",
    "refund_repeated",
    "kept_charge_returned",
    "refund_approval",
]
Choice = Literal["accept", "cancel", "send", "mark_failed"]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Terms(Value):
    """What a charge was asked to be. Everything sent to the provider is a function of these."""

    amount: int
    currency: str
    customer: str | None = None
    provider_customer: str | None = None
    payment_method: str | None = None
    payer: str | None = None  # a random token; an erasable table holds the email address
    description: str | None = None
    metadata: dict[str, str] = Field(default_factory=dict)
    statement_descriptor_suffix: str | None = None
    capture: bool = True
    customer_present: bool = False
    save_payment_method: bool = False
    return_url: str | None = None
    expires_at: datetime | None = None
    invoice: str | None = None  # the provider's, where other code's charge paid one

    @property
    def reusable_payment_method(self) -> str | None:
        """None for a checkout's one-time token, which the provider's payment never shows."""
        return None if (self.payment_method or "").startswith("ctoken_") else self.payment_method

    def differences(self, other: "Terms") -> list[str]:
        """The names of the terms that make `other` another purchase."""
        names = ("amount", "currency", "customer", "provider_customer", "payment_method", "capture")
        return [name for name in names if getattr(self, name) != getattr(other, name)]


class Digests(Value):
    """Keyed digests of a create that came through the guard. With none, its object is handed to no other call."""

    terms: str | None = None
    call: str | None = None  # the terms with the payment method, and how it was confirmed


class Card(Value):
    brand: str | None = None
    last4: str | None = None
    fingerprint: str | None = None


class Failure(Value):
    code: str
    message: str
    decline_code: str | None = None
    advice_code: str | None = None


UNEXPLAINED_DECLINE = Failure(code="declined", message="The provider gave no reason.")
