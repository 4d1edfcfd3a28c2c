"""A payment: one reference's charges, with their refunds, disputes and reviews."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, Self

from ledger.domain import ids
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.guarded import Forward, Guarded
from ledger.domain.parts import FEW, Parts
from ledger.domain.values import Card, ChargeOperation, Choice, Failure, RefundReason, ReviewKind, Terms

# Where the provider last said that a charge stands. `requested` has no provider object yet.
Phase = Literal[
    "requested",
    "started",
    "requires_action",
    "processing",
    "declined",
    "authorized",
    "succeeded",
    "failed",
    "canceled",
]
ChargeStatus = Literal["pending", "requires_action", "authorized", "succeeded", "failed", "canceled", "needs_review"]
RefundPhase = Literal["requested", "started", "accepted", "succeeded", "failed"]
RefundStatus = Literal["pending", "succeeded", "failed", "needs_review"]


# Each event copies these three, and a named tuple copies ten times faster than a frozen dataclass.
class Refund(NamedTuple):
    id: str
    amount: int
    created_at: datetime
    phase: RefundPhase
    reason: RefundReason | None = None
    note: str | None = None
    reference: str | None = None
    kept_charge_id: str | None = None
    twin_charge_ids: tuple[str, ...] = ()
    provider_key: str | None = None
    provider_refund_id: str | None = None
    delays: tuple[str, ...] = ()  # each reason that the provider has given for keeping it pending
    bank_reference: str | None = None
    failure: Failure | None = None
    unanswered_calls: int = 0
    key_spent: bool = False
    resent: bool = False
    resurfaced: bool = False  # ours, and found at the provider after we had forgotten it or given it up
    actor: str | None = None  # None when it was made outside the ledger
    on_behalf_of: str | None = None
    guard: str | None = None  # the digest of its parameters, if it came through the guard
    updated_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.phase in ("requested", "started", "accepted")

    @property
    def pending_reason(self) -> str | None:
        return self.delays[-1] if self.delays and self.phase == "accepted" else None

    @property
    def rests_on(self) -> tuple[str, ...]:
        """A duplicate is refunded only while one of these charges pays for its order."""
        return (self.kept_charge_id,) if self.kept_charge_id else self.twin_charge_ids

    def has_id(self, some_id: str) -> bool:
        return some_id in (self.id, self.provider_refund_id)

    def ids_since(self, earlier: "Refund | None") -> tuple[str, ...]:
        return (self.id, self.provider_refund_id) if self.provider_refund_id else (self.id,)


class Refunds(Parts[Refund]):
    @cached_property
    def paid(self) -> int:
        return sum(refund.amount for refund in self if refund.phase == "succeeded")

    @cached_property
    def open(self) -> int:
        """How many are under way."""
        return sum(refund.is_open for refund in self)

    @cached_property
    def promised(self) -> int:
        return sum(refund.amount for refund in self if refund.is_open)

    def at_provider(self, provider_refund_id: str) -> Refund | None:
        refunds = self._from_first_with(provider_refund_id) if len(self) > FEW else self
        return next((refund for refund in refunds if refund.provider_refund_id == provider_refund_id), None)

    def _hand_down(self, successor: Self, place: int, replaced: Refund | None) -> None:
        super()._hand_down(successor, place, replaced)
        successor.paid, successor.open, successor.promised = self.paid, self.open, self.promised
        for sign, refund in ((1, successor[place]), (-1, replaced)):
            if refund and refund.phase == "succeeded":
                successor.paid += sign * refund.amount
            elif refund and refund.is_open:
                successor.open += sign
                successor.promised += sign * refund.amount


@dataclass(frozen=True, slots=True)
class Dispute:
    id: str
    amount: int
    status: str
    reason: str | None
    funds_withdrawn: bool
    charge_refundable: bool
    part_withdrawn: int | None = None
    # Not compared: the same word from the provider at a later time is no news.
    created_at: datetime | None = field(default=None, compare=False)
    updated_at: datetime | None = field(default=None, compare=False)

    @classmethod
    def of(cls, event: DisputeRecorded) -> "Dispute":
        return cls(
            id=event.dispute_id,
            amount=event.amount,
            status=event.status,
            reason=event.reason,
            funds_withdrawn=event.funds_withdrawn,
            charge_refundable=event.charge_refundable,
            part_withdrawn=event.part_withdrawn,
        )

    @property
    def amount_withdrawn(self) -> int:
        return (self.part_withdrawn or self.amount) if self.funds_withdrawn else 0


@dataclass(frozen=True, slots=True)
class Review:
    id: str
    kind: ReviewKind
    refund_id: str | None
    evidence: str
    choices: tuple[Choice, ...]
    opened_at: datetime
    asked_by: str | None = None
    is_open: bool = True
    choice: Choice | None = None
    reason: str | None = None


class Dismissal(NamedTuple):
    """A person's word that a charge is no duplicate."""

    group_id: str
    reason: str
    # The kept charge, if the group was only `possible`. The word then says nothing of a surer group with others.
    beside: str | None = None


class Charge(NamedTuple):
    id: str
    reference: str | None
    attempt: int | None  # None when other code made the charge
    terms: Terms
    currency: str  # of the money that moved; differs from the terms only if the provider's answer did
    created_at: datetime
    phase: Phase
    flags: tuple[tuple[str, str], ...] = ()
    lane: Literal["charges", "bulk"] = "charges"
    adopted: bool = False  # other code's, and met at the provider: nobody has said that it is this shop's
    provider_payment_id: str | None = None
    recovered: bool = False  # found at the provider after a restore, perhaps before its hosted page was
    provider_charge_id: str | None = None
    card: Card | None = None
    saved_payment_method: str | None = None
    amount_to_capture: int | None = None
    amount_captured: int = 0
    amount_reversed: int = 0  # taken back by the bank with no refund or dispute
    failure: Failure | None = None
    cancel_reason: str | None = None
    voucher: bool = False
    cancel_refused: bool = False
    revived: bool = False  # its payment turned up at the provider after the charge was recorded as dead
    renewed_keys: tuple[ChargeOperation, ...] = ()
    key_renewed_at: datetime | None = None
    unanswered_calls: int = 0
    refreshes_requested: int = 0
    refreshes_done: int = 0
    refresh_requested_at: datetime | None = None
    watch_ended: Literal["too_old", "not_found"] | None = None
    refunds: Refunds = Refunds()
    non_refunds: tuple[Refund, ...] = ()  # what the provider lists among its refunds, and books against the sale
    imported_refund_total: int = 0
    unitemised_refunds: int = 0  # the part of that total for which no refund has turned up
    disputes: tuple[Dispute, ...] = ()
    reviews: tuple[Review, ...] = ()
    merged_into: str | None = None
    merged_from: str | None = None  # another record of this payment, which may have looked like its duplicate
    kept: int = 0  # how many refunds of duplicates rest on this charge
    dismissal: Dismissal | None = None
    guard: Guarded | None = None
    forwards: tuple[Forward, ...] = ()

    @property
    def dismissed(self) -> bool:
        return self.dismissal is not None

    @property
    def is_imported(self) -> bool:
        """Other code made it, and drives it for as long as it is open."""
        return self.attempt is None

    @property
    def is_driven_elsewhere(self) -> bool:
        """By other code, a caller of the guard or a customer's browser. The worker only reads it, unless asked."""
        return self.is_imported or self.guard is not None

    @property
    def is_reservation(self) -> bool:
        """The guard's, and with no object yet, so the next caller may take it over."""
        return self.guard is not None and self.phase == "requested"

    @property
    def session_id(self) -> str | None:
        return self.guard.session_id if self.guard else None

    @property
    def awaits_session(self) -> bool:
        """It has a hosted page, and no payment yet."""
        return self.session_id is not None and self.provider_payment_id is None

    @property
    def outlives_its_page(self) -> bool:
        """Its hosted page is complete, and the provider then cancels nothing but a hold."""
        return self.session_id is not None and self.provider_payment_id is not None and self.phase != "authorized"

    @property
    def is_dead(self) -> bool:
        return self.phase in ("failed", "canceled")

    @property
    def is_open(self) -> bool:
        return self.phase not in ("succeeded", "failed", "canceled")

    @property
    def is_closing(self) -> bool:
        """Declined or called off, and not yet dead at the provider. A guarded charge may take another card."""
        is_last_card = self.guard is None or self.amount_to_capture is not None
        return self.is_open and ((self.failure is not None and is_last_card) or self.cancel_reason is not None)

    @property
    def is_unsettled(self) -> bool:
        """Only such a charge can have a next step."""
        return (
            self.is_open or self.refreshes_requested > self.refreshes_done or self.refunds.open > 0 or self.lacks_card
        )

    @property
    def lacks_card(self) -> bool:
        return self.guard is not None and self.guard.lacks_card

    @property
    def is_uncancelable(self) -> bool:
        return self.phase == "requires_action" and self.cancel_refused

    @property
    def amount_refunded(self) -> int:
        return self.unitemised_refunds + self.refunds.paid

    @property
    def amount_disputed(self) -> int:
        return sum(dispute.amount_withdrawn for dispute in self.disputes)

    @property
    def amount_left(self) -> int:
        """What has neither gone back nor been promised back."""
        promised = self.refunds.promised
        return self.amount_captured - self.amount_reversed - self.amount_refunded - self.amount_disputed - promised

    @property
    def is_returned(self) -> bool:
        return self.phase == "succeeded" and self.amount_left <= 0

    @property
    def pays(self) -> bool:
        """Whether it took money, of which some has neither gone back nor been promised back."""
        return self.phase == "succeeded" and self.amount_left > 0

    @property
    def can_be_kept(self) -> bool:
        """Whether a person may refund its duplicate. Not once this one is going back as the duplicate, even in part."""
        return self.pays and not any(r.reason == "duplicate" and r.phase != "failed" for r in self.refunds)

    @property
    def is_blocked_by_dispute(self) -> bool:
        return any(not dispute.charge_refundable for dispute in self.disputes)

    @property
    def is_fully_paid(self) -> bool:
        """Whether an order can rest on this charge alone."""
        untouched = self.amount_left == self.amount_captured and not self.is_blocked_by_dispute
        return self.status == "succeeded" and untouched

    @property
    def status(self) -> ChargeStatus:
        if self.reviews and any(review.kind != "late_success" for review in self.open_reviews(None)):
            return "needs_review"
        match self.phase:
            case "succeeded" | "failed" | "canceled":
                return self.phase
            case "requires_action" if self.refreshes_requested > self.refreshes_done:
                return "pending"  # the customer is back, and `wait` must hold until the provider has been asked
            case "requires_action" | "authorized" if not self.is_closing and self.amount_to_capture is None:
                return self.phase
            case _:
                return "pending"

    def is_for_order(self, terms: Terms) -> bool:
        """Two shops may share an account and an order number, so an adopted payment needs more than its reference."""
        if not self.adopted:
            return True
        theirs = self.terms
        payers = ((theirs.provider_customer, terms.provider_customer), (theirs.payer, terms.payer))
        alike = [one == other for one, other in payers if one and other]
        if any(alike) or theirs.payment_method == terms.payment_method:
            return True
        if theirs.customer and theirs.customer != ids.foreign_customer(terms.customer or ""):
            return False
        return not alike and (theirs.amount, theirs.currency) == (terms.amount, terms.currency)

    def refund_status(self, refund: Refund) -> RefundStatus:
        if self.open_reviews(refund.id):
            return "needs_review"
        return refund.phase if refund.phase == "succeeded" or refund.phase == "failed" else "pending"

    def awaits_approval(self, refund: Refund) -> bool:
        return any(review.kind == "refund_approval" for review in self.open_reviews(refund.id))

    def open_reviews(self, refund_id: str | None) -> list[Review]:
        """Those about one refund or, given None, about the charge itself."""
        return [review for review in self.reviews if review.is_open and review.refund_id == refund_id]

    def find_refund(self, refund_id: str | None) -> Refund | None:
        return self.refunds.get(refund_id)

    def refund(self, refund_id: str) -> Refund:
        if refund := self.refunds.get(refund_id):
            return refund
        raise KeyError(refund_id)

    def dispute(self, dispute_id: str) -> Dispute:
        return {dispute.id: dispute for dispute in self.disputes}[dispute_id]

    def refunds_changed_from(self, before: "Charge") -> list[Refund]:
        """A review changes a refund's status, though not the refund itself."""
        if self.refunds is before.refunds and self.reviews is before.reviews:
            return []
        touched = self.refunds.changed_since(before.refunds) if self.reviews is before.reviews else self.refunds
        return [
            refund
            for refund in touched
            if refund != before.find_refund(refund.id) or self.refund_status(refund) != before.refund_status(refund)
        ]

    def provider_key(self, operation: ChargeOperation) -> str:
        return ids.provider_key(self.id, operation, self.renewed_keys.count(operation))

    def has_id(self, some_id: str) -> bool:
        """Whether the id, ours or the provider's, names this charge or a part of it."""
        return some_id in self._ids(()) or self.refunds.find(some_id) is not None

    def known_ids(self) -> list[str]:
        return self._ids(self.refunds)

    def ids_since(self, earlier: "Charge | None") -> list[str]:
        """Leaves out those of refunds that have not changed."""
        return self._ids(self.refunds.changed_since(earlier.refunds) if earlier else self.refunds)

    def _ids(self, refunds: Iterable[Refund]) -> list[str]:
        named = [self.id, self.provider_payment_id, self.provider_charge_id, self.session_id]
        for refund in refunds:
            named += (refund.id, refund.provider_refund_id)
        for part in self.disputes + self.reviews:
            named.append(part.id)
        return list(filter(None, named))


class Charges(Parts[Charge]):
    def unsettled(self) -> Iterable[Charge]:
        """In order, and perhaps with some that are settled."""
        return map(self.__getitem__, sorted(self._unsettled_places)) if len(self) > FEW else self

    @cached_property
    def _unsettled_places(self) -> frozenset[int]:
        return frozenset(place for place, charge in enumerate(self) if charge.is_unsettled)

    def _hand_down(self, successor: Self, place: int, replaced: Charge | None) -> None:
        super()._hand_down(successor, place, replaced)
        places = self._unsettled_places
        successor._unsettled_places = places if (place in places) == successor[place].is_unsettled else places ^ {place}


class Payment(NamedTuple):
    stream: str
    version: int = 0
    charges: Charges = Charges()
    updated_at: datetime | None = None  # when its last event was recorded

    @property
    def next_attempt(self) -> int:
        return 1 + max((charge.attempt or 0 for charge in self.charges), default=0)

    def charge(self, charge_id: str) -> Charge:
        if charge := self.charges.get(charge_id):
            return charge
        raise KeyError(charge_id)

    def find(self, some_id: str | None) -> Charge | None:
        return self.charges.find(some_id)

    def rivals(self, charge: Charge) -> list[Charge]:
        """The other charges for the same order that are not dead."""
        others = (other for other in self.charges if other.id != charge.id)
        return [other for other in others if not other.is_dead and other.is_for_order(charge.terms)]
