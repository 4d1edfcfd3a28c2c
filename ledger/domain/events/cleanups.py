"""Cleaning up after an incident: refunding duplicates, and telling their customers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import FailFast

from ledger.domain.events.base import Event
from ledger.domain.values import Failure, Value

Confidence = Literal["certain", "likely", "possible"]
Keep = Literal["earliest", "latest"]
# `reserved` is ours to send; `pending` is with the provider, which may take days.
Stage = Literal["reserved", "pending", "needs_review", "refunded", "failed", "skipped"]


class Criteria(Value):
    start: datetime | None = None
    end: datetime | None = None
    window_seconds: int = 600
    confidence: tuple[Confidence, ...] = ("certain", "likely")
    keep: Keep = "earliest"
    notify: bool = True
    look_alikes: bool = False


class NamedCharge(Value):
    """A charge, with every name by which a shop's own records may know it."""

    id: str
    stream: str
    reference: str | None = None
    provider_payment_id: str | None = None
    provider_charge_id: str | None = None
    created_at: datetime | None = None
    customer: str | None = None
    payer: str | None = None
    last4: str | None = None


class CleanupItem(Value):
    duplicate: NamedCharge
    kept: NamedCharge
    amount: int
    currency: str
    confidence: Confidence
    customer: str | None = None
    payer: str | None = None  # the token of the address to write to
    against: tuple[str, ...] | None = None


class LeftOut(Value):
    charge: str
    reference: str | None = None
    reason: Failure


class CleanupTotal(Value):
    currency: str
    charges: int
    amount: int


class PassedOver(Value):
    """Duplicates that a plan's terms did not reach: by their grade, by the period, or as they are not paid yet."""

    why: Literal["confidence", "period", "pending"]
    confidence: Confidence
    totals: tuple[CleanupTotal, ...]
    look_alikes: int = 0  # how many of them are alike in all but the reference


class ItemResult(Value):
    charge_id: str
    stage: Stage
    refund_id: str | None = None
    amount: int | None = None
    reason: Failure | None = None


class CleanupPlanned(Event):
    """A plan to refund duplicates, whose items follow. Nothing has moved."""

    stored_as = ("CleanupPlanned", 1)
    cleanup_id: str
    criteria: Criteria
    totals: tuple[CleanupTotal, ...]
    passed_over: tuple[PassedOver, ...] = ()


class CleanupItemsListed(Event):
    """Part of a plan: duplicates to refund, each with the charge to keep, and duplicates left out."""

    stored_as = ("CleanupItemsListed", 1)
    # A forged line of empty items would otherwise take a gigabyte of errors.
    items: Annotated[tuple[CleanupItem, ...], FailFast()] = ()
    left_out: tuple[LeftOut, ...] = ()


class CleanupApplied(Event):
    """The plan may be carried out."""

    stored_as = ("CleanupApplied", 1)
    reason: str | None = None


class CleanupAdvanced(Event):
    """These items of a cleanup have reached a new stage."""

    stored_as = ("CleanupAdvanced", 1)
    results: tuple[ItemResult, ...]


class CleanupCanceled(Event):
    """No more of the plan is carried out. Refunds already sent run their course."""

    stored_as = ("CleanupCanceled", 1)


class CleanupFinished(Event):
    """Every refund of the cleanup has settled, and every apology that can be sent is handed over."""

    stored_as = ("CleanupFinished", 1)


class ApologyStarted(Event):
    """One instance is handing this payer's apology to the mail server, and the others keep away for a while."""

    stored_as = ("ApologyStarted", 1)
    payer: str


class ApologySent(Event):
    """The mail server took this payer's apology."""

    stored_as = ("ApologySent", 1)
    payer: str


class ApologyAbandoned(Event):
    """This payer's apology will not be tried again."""

    stored_as = ("ApologyAbandoned", 1)
    payer: str
    cause: str


class ApologiesDelayed(Event):
    """No apology can be sent for now. They wait until the cause is put right."""

    stored_as = ("ApologiesDelayed", 1)
    cause: str
    payer: str | None = None  # whose try does not count, as the server refused the shop's own sender
