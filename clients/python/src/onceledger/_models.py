"""The ledger's objects, under the API's own field names. Fields that a later release adds are ignored."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

OrderState = Literal["unpaid", "pending", "requires_action", "authorized", "paid", "refunded"]
ChargeStatus = Literal["pending", "requires_action", "authorized", "succeeded", "failed", "canceled", "needs_review"]
RefundStatus = Literal["pending", "succeeded", "failed", "needs_review"]
RefundReason = Literal["duplicate", "requested_by_customer", "fraudulent"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Failure(Model):
    code: str
    message: str
    decline_code: str | None = None
    advice_code: str | None = None


class Card(Model):
    brand: str | None
    last4: str | None


class Refund(Model):
    id: str
    charge: str
    amount: int
    currency: str
    status: RefundStatus
    reason: str | None
    note: str | None
    reference: str | None
    failure: Failure | None
    pending_reason: str | None
    provider_refund_id: str | None
    bank_reference: str | None
    actor: str | None
    on_behalf_of: str | None
    created_at: datetime
    updated_at: datetime


class Dispute(Model):
    id: str
    charge: str
    amount: int
    currency: str
    status: str
    reason: str | None
    funds_withdrawn: bool
    amount_withdrawn: int
    created_at: datetime
    updated_at: datetime


class Charge(Model):
    id: str
    reference: str | None
    attempt: int | None
    status: ChargeStatus
    amount: int
    amount_captured: int
    amount_refunded: int
    amount_reversed: int
    currency: str
    customer: str | None
    provider_customer: str | None
    payment_method: str | None
    card: Card | None
    capture: bool
    description: str | None
    metadata: dict[str, str]
    failure: Failure | None
    cancel_reason: str | None
    merged_into: str | None
    refunds: list[Refund]
    disputes: list[Dispute]
    mode: str | None
    provider_payment_id: str | None
    provider_charge_id: str | None
    expires_at: datetime | None
    created_at: datetime
    updated_at: datetime


class Order(Model):
    """All the charges under one reference. `charge` is the id of the one that decides its state."""

    reference: str
    state: OrderState
    charge: str | None
    version: int
    amount: int | None
    currency: str | None
    customer: str | None
    attempts: list[Charge]
    last_failure: Failure | None
    can_retry: bool
    created_at: datetime | None
    updated_at: datetime | None
