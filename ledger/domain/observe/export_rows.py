"""A row of the provider's export of payments, and what it adds to a payment."""

from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain.events import PaymentEvent
from ledger.domain.evolve import evolve_all
from ledger.domain.observe.adoption import ObservedPayment, adopt, find_charge
from ledger.domain.observe.disputes import exported_dispute_id, observe_disputes
from ledger.domain.observe.refunds import observe_refunded_total
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import DisputeReport, OwnershipTag, PaymentReport
from ledger.domain.values import Card

ExportedState = Literal["succeeded", "processing", "authorized"]


class DisputeStage(NamedTuple):
    order: int
    funds_withdrawn: bool
    charge_refundable: bool


DISPUTE_STAGES = {
    "warning_needs_response": DisputeStage(0, False, True),
    "warning_under_review": DisputeStage(1, False, True),
    "warning_closed": DisputeStage(2, False, True),
    "needs_response": DisputeStage(3, True, False),
    "under_review": DisputeStage(4, True, False),
    "appeal_needs_response": DisputeStage(5, True, False),
    "appeal_under_review": DisputeStage(6, True, False),
    "won": DisputeStage(7, False, True),
    "prevented": DisputeStage(7, False, True),
    "charge_refunded": DisputeStage(7, False, True),
    "lost": DisputeStage(7, True, False),
}


class ExportedCharge(NamedTuple):
    """A charge that has taken money or, by its `state`, still may. Ids are the provider's; `refunded` is a total."""

    id: str
    created_at: datetime
    amount: int
    currency: str
    refunded: int = 0
    reference: str | None = None
    description: str | None = None
    provider_customer: str | None = None
    email: str | None = None
    fingerprint: str | None = None
    tag: OwnershipTag | None = None
    disputed: int = 0
    dispute_status: str | None = None  # one of DISPUTE_STAGES
    payment_id: str | None = None
    payment_method: str | None = None
    brand: str | None = None
    last4: str | None = None
    refunded_at: datetime | None = None
    disputed_at: datetime | None = None
    invoice: str | None = None
    state: ExportedState = "succeeded"

    @property
    def left(self) -> int:
        withdrawn = self.dispute_status and DISPUTE_STAGES[self.dispute_status].funds_withdrawn
        return self.amount - self.refunded - (self.disputed if withdrawn else 0)

    def observed(self, payer: str | None = None) -> ObservedPayment:
        card = Card(brand=self.brand, last4=self.last4, fingerprint=self.fingerprint)
        report = PaymentReport(
            state=self.state,
            amount=self.amount,
            currency=self.currency,
            payment_id=self.payment_id,
            charge_id=None if self.id == self.payment_id else self.id,
            amount_captured=self.amount if self.state == "succeeded" else 0,
            captures_later=self.state == "authorized",
            created_at=self.created_at,
            captured_at=self.created_at,
            card=card if self.brand or self.last4 or self.fingerprint else None,
            payment_method=self.payment_method,
            provider_customer=self.provider_customer,
            description=self.description,
            invoice=self.invoice,
            tag=self.tag,
        )
        return ObservedPayment(report, "export", self.reference, payer)


def observe_exported(
    payment: Payment, row: ExportedCharge, payer: str | None, ledger_id: str, now: datetime
) -> list[PaymentEvent]:
    """Only what is new, so the same row again, or an older one, yields nothing."""
    observed = row.observed(payer)
    events = adopt(payment, observed, ledger_id, now)
    if not (row.refunded or row.dispute_status):
        return events
    charge = find_charge(evolve_all(payment, events, now), observed.report)
    if charge is None:
        return events
    # Without a date of its own, a refund belongs with its charge rather than in the month of the import.
    refunded_at = max(row.refunded_at or row.created_at, charge.created_at)
    return events + observe_refunded_total(charge, row.refunded, refunded_at) + _dispute(charge, row)


def _dispute(charge: Charge, row: ExportedCharge) -> list[PaymentEvent]:
    """An export is of unknown age: it never overrules the provider's own word, nor takes a dispute back a stage."""
    if row.dispute_status is None:
        return []
    stand_in, stage = exported_dispute_id(charge), DISPUTE_STAGES[row.dispute_status]
    if any(known.id != stand_in or DISPUTE_STAGES[known.status].order >= stage.order for known in charge.disputes):
        return []
    report = DisputeReport(
        stand_in,
        row.disputed,
        charge.currency,
        row.dispute_status,
        stage.funds_withdrawn,
        stage.charge_refundable,
        funds_moved_at=None if charge.disputes else max(row.disputed_at or row.created_at, charge.created_at),
    )
    return observe_disputes(charge, [report])
