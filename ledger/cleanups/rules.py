"""A cleanup: a fixed list of duplicates to refund, and the rules by which none leaves an order unpaid."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self

from ledger.domain import ids
from ledger.domain.commands import RequestRefund
from ledger.domain.decide import decide
from ledger.domain.events import PaymentEvent, charges, cleanups
from ledger.domain.events.base import Event
from ledger.domain.events.cleanups import CleanupItem, CleanupTotal, Confidence, ItemResult, NamedCharge, Stage
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal
from ledger.domain.steps import Lane
from ledger.domain.values import Failure

CLEANUP_PREFIX = "cleanup:"
CANCELED = Failure(code="cleanup_canceled", message="The cleanup was cancelled before this refund was sent.")
KEPT = Failure(code="charge_kept", message="This charge pays for an order whose duplicate is refunded.")

CleanupStatus = Literal["planned", "running", "done", "canceled"]

_UNSETTLED: tuple[Stage, ...] = ("reserved", "pending", "needs_review")


@dataclass(slots=True)
class Cleanup:
    """Changed in place, unlike a payment: copying thousands of items for each event would take their square."""

    plan: cleanups.CleanupPlanned
    created_at: datetime
    planned_by: str
    version: int = 1
    items: dict[str, CleanupItem] = field(default_factory=dict)  # by the duplicate's id, as are the results
    results: dict[str, ItemResult] = field(default_factory=dict)
    left_out: list[cleanups.LeftOut] = field(default_factory=list)
    applied: bool = False
    applied_by: str = ""
    canceled: bool = False
    finished: bool = False

    @property
    def id(self) -> str:
        return self.plan.cleanup_id

    @property
    def stream(self) -> str:
        return CLEANUP_PREFIX + self.id

    @property
    def status(self) -> CleanupStatus:
        return "canceled" if self.canceled else "done" if self.finished else "running" if self.applied else "planned"

    @property
    def lane(self) -> Lane | None:
        """No pause closes this lane. The cleanup's refunds wait in their own."""
        return "lookups" if self.applied and not self.finished else None

    def evolve(self, event: Event, actor: str = "") -> Self:
        self.version += 1
        match event:
            case cleanups.CleanupItemsListed():
                self.items.update((item.duplicate.id, item) for item in event.items)
                self.left_out += event.left_out
            case cleanups.CleanupAdvanced():
                self.results.update((result.charge_id, result) for result in event.results)
            case cleanups.CleanupApplied():
                self.applied, self.applied_by = True, actor
            case cleanups.CleanupCanceled():
                self.canceled = True
            case cleanups.CleanupFinished():
                self.finished = True
            case _:
                raise TypeError(f"{event.stored_as[0]} does not belong in {self.stream}")
        return self

    def at(self, *stages: Stage) -> list[CleanupItem]:
        return [self.items[result.charge_id] for result in self.results.values() if result.stage in stages]

    def not_begun(self) -> list[CleanupItem]:
        return [] if self.canceled else [item for key, item in self.items.items() if key not in self.results]

    def unsettled(self) -> list[CleanupItem]:
        return self.not_begun() + self.at(*_UNSETTLED)


def apply(cleanup: Cleanup, reason: str | None = None) -> list[Event]:
    if cleanup.canceled:
        raise Refusal(Code.CLEANUP_CLOSED, "This cleanup was cancelled. Make a new plan.")
    return [] if cleanup.applied else [cleanups.CleanupApplied(reason=reason)]


def cancel(cleanup: Cleanup) -> list[Event]:
    if cleanup.status == "done":
        raise Refusal(Code.CLEANUP_CLOSED, "This cleanup is done, and a refund cannot be taken back.")
    return [] if cleanup.canceled else [cleanups.CleanupCanceled()]


def item_for(
    payment: Payment,
    duplicate_id: str,
    kept_payment: Payment,
    kept_id: str,
    confidence: Confidence = "certain",
    payer: str | None = None,
    against: tuple[str, ...] = (),
) -> CleanupItem:
    duplicate = payment.charge(duplicate_id)
    return CleanupItem(
        duplicate=_named(payment, duplicate),
        kept=_named(kept_payment, kept_payment.charge(kept_id)),
        amount=duplicate.amount_left,
        currency=duplicate.currency,
        confidence=confidence,
        customer=duplicate.terms.customer or duplicate.terms.provider_customer,
        payer=payer,
        against=against or None,
    )


def totals_of(amounts: Iterable[tuple[int, str]]) -> list[CleanupTotal]:
    counts: Counter[str] = Counter()
    sums: Counter[str] = Counter()
    for amount, currency in amounts:
        counts[currency] += 1
        sums[currency] += amount
    return [CleanupTotal(currency=code, charges=counts[code], amount=sums[code]) for code in sorted(counts)]


def obstacle(duplicate: Charge, kept: Charge, confidence: Confidence) -> Failure | None:
    """Why the one should not be refunded on the strength of the other. Asked when planning, and again when applying."""
    if _is_dismissed(duplicate, kept, confidence):
        return Failure(code="dismissed", message="A person decided that this charge is no duplicate.")
    if duplicate.kept or duplicate.id == kept.id:
        return KEPT
    if duplicate.is_blocked_by_dispute:
        return Failure(code="charge_disputed", message="The bank is handling a dispute. A refund could pay twice.")
    if duplicate.status != "succeeded":
        return Failure(code="charge_not_refundable", message=f"The charge is now {duplicate.status}.")
    if duplicate.is_returned:
        return Failure(code="already_refunded", message="The money has gone back, or is on its way.")
    if not kept.is_fully_paid:
        message = f"{kept.id} is refunded, disputed or in review, so it cannot pay for the order alone."
        return Failure(code="kept_charge_returned", message=message)
    return None


def _is_dismissed(duplicate: Charge, kept: Charge, confidence: Confidence) -> bool:
    """A word on a `possible` group says nothing of a surer pair with a charge from outside that group."""
    if duplicate.dismissal is None:
        return False
    beside = duplicate.dismissal.beside
    return confidence == "possible" or beside in (None, kept.id, kept.dismissal and kept.dismissal.beside)


def reserve(
    cleanup_id: str,
    item: CleanupItem,
    payment: Payment,
    kept: Charge,
    doubt: Failure | None = None,
    applied_by: str | None = None,
) -> tuple[ItemResult, list[PaymentEvent]]:
    """The events mark the kept charge and reserve the refund, and are safe only if stored together.

    `doubt` says why the rules no longer take the two for duplicates.
    """
    duplicate = payment.charge(item.duplicate.id)
    if reason := obstacle(duplicate, kept, item.confidence) or doubt:
        return ItemResult(charge_id=duplicate.id, stage="skipped", reason=reason), []
    marked = charges.ChargeKept(charge_id=kept.id, cleanup_id=cleanup_id, duplicate_charge_id=duplicate.id)
    # No caller's key can hold a line break, so no other refund has this id.
    key = f"cleanup\n{cleanup_id}"
    # Another worker was here first, or a reconciliation found the refund after a restore.
    if made := duplicate.find_refund(ids.keyed_refund_id(duplicate.id, key)):
        return ItemResult(charge_id=duplicate.id, stage="reserved", refund_id=made.id, amount=made.amount), [marked]
    amount = min(item.amount, duplicate.amount_left)
    note = f"Duplicate of {kept.id}, refunded by cleanup {cleanup_id}"
    command = RequestRefund(
        duplicate.id, key, amount, "duplicate", note, kept_charge_id=kept.id, on_behalf_of=applied_by
    )
    refund_id, requested = decide(payment, command)
    result = ItemResult(charge_id=duplicate.id, stage="reserved", refund_id=refund_id, amount=amount)
    return result, [marked, *requested]


def follow(result: ItemResult, duplicate: Charge) -> ItemResult:
    """The result as the item's refund now stands."""
    refund = duplicate.find_refund(result.refund_id)
    if refund is None:
        reason = Failure(code="charge_merged", message=f"The charge turned out to be {duplicate.merged_into}.")
        return result.model_copy(update={"stage": "failed", "reason": reason})
    stages: dict[str, Stage] = {"succeeded": "refunded", "failed": "failed", "needs_review": "needs_review"}
    stage = stages.get(duplicate.refund_status(refund), "pending" if refund.phase == "accepted" else "reserved")
    return result.model_copy(update={"stage": stage, "amount": refund.amount, "reason": refund.failure})


def release(cleanup_id: str, result: ItemResult, duplicate: Charge, kept: Charge) -> list[PaymentEvent]:
    """A refund that was sent may yet turn up, whatever we were told. Only one never sent frees the kept charge."""
    refund = duplicate.find_refund(result.refund_id)
    if refund is None or result.stage != "failed" or refund.provider_key or refund.provider_refund_id or not kept.kept:
        return []
    return [charges.ChargeReleased(charge_id=kept.id, cleanup_id=cleanup_id, duplicate_charge_id=duplicate.id)]


def _named(payment: Payment, charge: Charge) -> NamedCharge:
    return NamedCharge(
        id=charge.id,
        stream=payment.stream,
        reference=charge.reference,
        provider_payment_id=charge.provider_payment_id,
        provider_charge_id=charge.provider_charge_id,
        created_at=charge.created_at,
        customer=charge.terms.customer or charge.terms.provider_customer,
        payer=charge.terms.payer,
        last4=charge.card.last4 if charge.card else None,
    )
