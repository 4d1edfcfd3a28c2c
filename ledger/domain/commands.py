"""What may be asked of a payment."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ledger.domain.payment import Charge
from ledger.domain.values import Choice, RefundReason, Terms


@dataclass(frozen=True, slots=True)
class RequestCharge:
    ledger_id: str
    reference: str
    terms: Terms
    now: datetime
    flags: dict[str, str] = field(default_factory=dict)
    lane: Literal["bulk"] | None = None


@dataclass(frozen=True, slots=True)
class RequestRefund:
    charge_id: str
    idempotency_key: str
    amount: int | None = None  # None asks for all that is left
    reason: RefundReason | None = None
    note: str | None = None
    reference: str | None = None
    if_version: int | None = None
    kept_charge_id: str | None = None
    twins: tuple[Charge, ...] = ()  # the charges that this one duplicates, oldest first, returned ones too
    on_behalf_of: str | None = None
    guard: str | None = None


@dataclass(frozen=True, slots=True)
class CaptureCharge:
    charge_id: str
    amount: int | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class CancelCharge:
    charge_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class RefreshCharge:
    charge_id: str


@dataclass(frozen=True, slots=True)
class ResolveReview:
    charge_id: str
    review_id: str
    choice: Choice
    reason: str


Command = RequestCharge | RequestRefund | CaptureCharge | CancelCharge | RefreshCharge | ResolveReview
