"""How orders, charges, refunds, disputes and reviews look from outside."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ledger.domain.events.operations import Mode
from ledger.domain.orders import OrderState, standing
from ledger.domain.payment import Charge, ChargeStatus, Dispute, Payment, Refund, RefundStatus, Review
from ledger.domain.values import Choice, Failure, RefundReason, ReviewKind
from ledger.service.views import View

PROVIDER = "stripe"


class CardView(View):
    brand: str | None
    last4: str | None


class RefundView(View):
    id: str
    charge: str
    amount: int
    currency: str
    status: RefundStatus
    reason: RefundReason | None
    note: str | None
    reference: str | None
    failure: Failure | None
    pending_reason: str | None = Field(
        description="Why the provider keeps it pending. `insufficient_funds` means that your balance there is too low."
    )
    provider_refund_id: str | None
    bank_reference: str | None = Field(description="The ARN or similar number by which a bank traces the refund.")
    actor: str | None = Field(description="The key or person that asked for it. Null if made outside the ledger.")
    on_behalf_of: str | None = Field(description="The person whom that key named.")
    created_at: datetime
    updated_at: datetime = Field(description="When the ledger last recorded a change to it.")


class DisputeView(View):
    id: str
    charge: str
    amount: int
    currency: str
    status: str
    reason: str | None
    funds_withdrawn: bool
    amount_withdrawn: int = Field(description="What the bank holds now. It differs from `amount` after a partial win.")
    created_at: datetime = Field(description="When the bank took the money or else when the ledger first heard of it.")
    updated_at: datetime = Field(description="When the ledger last recorded a change to it.")


class ChargeView(View):
    id: str
    reference: str | None = Field(description="Null only for an imported charge that had none.")
    attempt: int | None = Field(description="Null for a charge that other code made.")
    version: int = Field(description="Grows with every event of the reference.")
    status: ChargeStatus
    amount: int
    amount_captured: int
    amount_refunded: int
    amount_reversed: int = Field(description="Taken back with no refund or dispute, as when a debit bounces late.")
    currency: str
    customer: str | None
    provider_customer: str | None
    payment_method: str | None = Field(description="Once a card has been saved, the `pm_...` to use next time.")
    card: CardView | None
    capture: bool
    description: str | None
    metadata: dict[str, str]
    failure: Failure | None
    cancel_reason: str | None
    merged_into: str | None = Field(description="The charge that this one turned out to be. This one is `canceled`.")
    refunds: list[RefundView]
    disputes: list[DisputeView]
    flags: dict[str, str] = Field(description="The flags that were on for this charge.")
    provider: str
    mode: Mode | None = Field(description="Only `live` is real money. Null in a replay of a log that has no mode yet.")
    provider_payment_id: str | None
    provider_charge_id: str | None
    expires_at: datetime | None
    created_at: datetime
    updated_at: datetime = Field(description="When `version` last grew.")

    @property
    def is_settled(self) -> bool:
        return self.status != "pending" and all(refund.status != "pending" for refund in self.refunds)


class ReferenceView(View):
    reference: str
    state: OrderState = Field(description="`refunded` once all the money has gone back or is going back.")
    charge: str | None = Field(description="The charge that decides the state. Null if there has been none.")
    version: int = Field(description="Grows with every event of the reference. A restore can take it back.")
    amount: int | None = Field(description="What that charge captured or, until it has, what it asks for.")
    currency: str | None
    customer: str | None = Field(description="That charge's. If other code made it, null or none of yours.")
    attempts: list[ChargeView] = Field(description="Every charge under the reference, in the order recorded.")
    last_failure: Failure | None
    can_retry: bool = Field(description="No charge holds the reference. A card can still be `do_not_retry`.")
    created_at: datetime | None = Field(description="That of the first of `attempts`.")
    updated_at: datetime | None = Field(description="When `version` last grew.")


class ReviewView(View):
    id: str
    status: Literal["open", "resolved"]
    kind: ReviewKind
    charge: str
    refund: str | None
    reference: str | None
    amount: int
    currency: str
    provider_payment_id: str | None
    evidence: str
    asked_by: str | None = Field(description="In a `refund_approval`: who asked, and so may not approve.")
    choices: list[Choice]
    choice: Choice | None = Field(description="Null while open, and when the provider's word settled it.")
    reason: str | None
    created_at: datetime


def reference_view(payment: Payment, reference: str, mode: Mode | None) -> ReferenceView:
    state, charge = standing(payment)
    attempts = [charge_view(payment, each, mode) for each in payment.charges]
    return ReferenceView(
        reference=reference,
        state=state,
        charge=charge.id if charge else None,
        version=payment.version,
        amount=(charge.amount_captured or charge.terms.amount) if charge else None,
        currency=charge.currency if charge else None,
        customer=charge.terms.customer if charge else None,
        attempts=attempts,
        last_failure=next((attempt.failure for attempt in reversed(attempts) if attempt.failure), None),
        can_retry=state == "unpaid" and not (charge and charge.is_open),
        created_at=attempts[0].created_at if attempts else None,
        updated_at=payment.updated_at,
    )


def charge_view(payment: Payment, charge: Charge, mode: Mode | None) -> ChargeView:
    terms = charge.terms
    return ChargeView(
        id=charge.id,
        reference=charge.reference,
        attempt=charge.attempt,
        version=payment.version,
        status=charge.status,
        amount=terms.amount,
        amount_captured=charge.amount_captured,
        amount_refunded=charge.amount_refunded,
        amount_reversed=charge.amount_reversed,
        currency=charge.currency,
        customer=terms.customer,
        provider_customer=terms.provider_customer,
        payment_method=charge.saved_payment_method or terms.payment_method,
        card=CardView(brand=charge.card.brand, last4=charge.card.last4) if charge.card else None,
        capture=terms.capture,
        description=terms.description,
        metadata=terms.metadata,
        failure=charge.failure if charge.phase == "failed" or (charge.guard and charge.phase == "declined") else None,
        cancel_reason=charge.cancel_reason if charge.phase == "canceled" else None,
        merged_into=charge.merged_into,
        refunds=[refund_view(charge, refund) for refund in charge.refunds],
        disputes=[dispute_view(charge, dispute) for dispute in charge.disputes],
        flags=dict(charge.flags),
        provider=PROVIDER,
        mode=mode,
        provider_payment_id=charge.provider_payment_id,
        provider_charge_id=charge.provider_charge_id,
        expires_at=terms.expires_at,
        created_at=charge.created_at,
        updated_at=payment.updated_at or charge.created_at,
    )


def refund_view(charge: Charge, refund: Refund) -> RefundView:
    return RefundView(
        id=refund.id,
        charge=charge.id,
        amount=refund.amount,
        currency=charge.currency,
        status=charge.refund_status(refund),
        reason=refund.reason,
        note=refund.note,
        reference=refund.reference,
        failure=refund.failure,
        pending_reason=refund.pending_reason,
        provider_refund_id=refund.provider_refund_id,
        bank_reference=refund.bank_reference,
        actor=refund.actor,
        on_behalf_of=refund.on_behalf_of,
        created_at=refund.created_at,
        updated_at=refund.updated_at or refund.created_at,
    )


def dispute_view(charge: Charge, dispute: Dispute) -> DisputeView:
    return DisputeView(
        id=dispute.id,
        charge=charge.id,
        amount=dispute.amount,
        currency=charge.currency,
        status=dispute.status,
        reason=dispute.reason,
        funds_withdrawn=dispute.funds_withdrawn,
        amount_withdrawn=dispute.amount_withdrawn,
        created_at=dispute.created_at or charge.created_at,
        updated_at=dispute.updated_at or charge.created_at,
    )


def review_view(charge: Charge, review: Review) -> ReviewView:
    refund = charge.find_refund(review.refund_id)
    return ReviewView(
        id=review.id,
        status="open" if review.is_open else "resolved",
        kind=review.kind,
        charge=charge.id,
        refund=review.refund_id,
        reference=charge.reference,
        amount=refund.amount if refund else charge.amount_captured or charge.terms.amount,
        currency=charge.currency,
        provider_payment_id=charge.provider_payment_id,
        evidence=review.evidence,
        asked_by=review.asked_by,
        choices=list(review.choices),
        choice=review.choice,
        reason=review.reason,
        created_at=review.opened_at,
    )
