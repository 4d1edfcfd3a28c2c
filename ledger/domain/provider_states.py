"""What a provider says about its objects, in words that belong to no provider."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain.values import Card, Failure, RefundReason

PaymentState = Literal[
    "unconfirmed",
    "requires_action",
    "processing",
    "declined",
    "authorized",
    "succeeded",
    "canceled",
    "unrecognised",
]
RefundState = Literal["pending", "succeeded", "failed", "unrecognised"]
# What a webhook is about, which decides what is read in answer to it.
Topic = Literal["payment", "refunds", "disputes", "other"]


# Every answer makes these two, and a named tuple is made several times faster than a frozen dataclass.
class OwnershipTag(NamedTuple):
    """What a ledger writes on each object that it makes: enough to adopt the object after a restore."""

    ledger_id: str
    subject_id: str
    reference: str | None = None
    attempt: int | None = None
    customer: str | None = None
    guard: str | None = None  # it was made through the guard, by the create that this names


class PaymentReport(NamedTuple):
    state: PaymentState
    amount: int
    currency: str
    payment_id: str | None
    charge_id: str | None = None
    amount_captured: int = 0
    provider_status: str = ""
    created_at: datetime | None = None
    captured_at: datetime | None = None
    card: Card | None = None
    failure: Failure | None = None
    cancel_reason: str | None = None
    payment_method: str | None = None
    declined_method: str | None = None  # a decline takes the method off the payment
    saves_payment_method: bool = False
    captures_later: bool = False
    voucher: bool = False  # the customer holds one, to pay in cash before it expires at the provider
    challenge: bool = False  # the next step is in the customer's browser or app, as with 3-D Secure
    provider_customer: str | None = None
    description: str | None = None
    invoice: str | None = None
    email: str | None = None  # never enters an event
    metadata: tuple[tuple[str, str], ...] = ()
    tag: OwnershipTag | None = None
    replaced: bool = False  # the guard has marked it, to cancel it

    @property
    def has_failed(self) -> bool:
        """Or all that is left is a challenge, which is often abandoned."""
        return self.state in ("declined", "canceled") or self.challenge


@dataclass(frozen=True, slots=True)
class SessionReport:
    """A hosted page. `free` is complete with nothing to pay."""

    state: Literal["open", "complete", "free", "expired", "unrecognised"]
    session_id: str
    amount: int
    currency: str
    payment_id: str | None = None
    created_at: datetime | None = None
    tag: OwnershipTag | None = None
    replaced: bool = False


@dataclass(frozen=True, slots=True)
class RefundReport:
    state: RefundState
    refund_id: str
    amount: int
    currency: str
    payment_id: str | None = None
    charge_id: str | None = None
    provider_status: str = ""
    created_at: datetime | None = None
    reason: RefundReason | None = None
    failure: Failure | None = None
    pending_reason: str | None = None
    bank_reference: str | None = None
    tag: OwnershipTag | None = None


@dataclass(frozen=True, slots=True)
class DisputeReport:
    dispute_id: str
    amount: int
    currency: str
    status: str
    funds_withdrawn: bool
    charge_refundable: bool
    reason: str | None = None
    payment_id: str | None = None
    charge_id: str | None = None
    funds_moved_at: datetime | None = None
    created_at: datetime | None = None
    part_withdrawn: int | None = None  # when what is withdrawn is neither nothing nor `amount`


@dataclass(frozen=True, slots=True)
class ProviderWebhook:
    """A provider's word that something changed. It names what to read, and is trusted for nothing else."""

    id: str
    type: str
    topic: Topic
    live: bool
    object_id: str | None = None
    payment_id: str | None = None
    charge_id: str | None = None
    ledger_id: str | None = None
