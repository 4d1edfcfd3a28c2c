"""Which events a provider's word on refunds leads to.

A refund only moves forward (pending, succeeded, failed), so old news about one yields nothing.
"""

from collections.abc import Iterable
from datetime import datetime

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Charge, Payment, Refund
from ledger.domain.provider_states import RefundReport
from ledger.domain.reviews import ask_a_person, settle_reviews
from ledger.domain.values import Failure, ReviewKind

# Questions that end once the provider shows the refund.
_IN_DOUBT: tuple[ReviewKind, ...] = (
    "refund_untraced",
    "refund_after_restore",
    "kept_charge_returned",
    "unknown_status",
    "refund_approval",  # a restored database has forgotten the approval
)
_MAX_DELAYS = 6
_UNEXPLAINED = Failure(code="refund_failed", message="The provider gave no reason.")


def observe_refunds(
    payment: Payment, charge_id: str, reports: Iterable[RefundReport], ledger_id: str, now: datetime
) -> list[PaymentEvent]:
    """Ours are matched by their tag. The others are booked once, under an id made from the provider's."""
    events: list[PaymentEvent] = []
    if payment.charge(charge_id).phase != "succeeded":
        return events
    for report in in_observing_order(payment.charge(charge_id), reports):
        if not is_refund_of(payment.charge(charge_id), report):
            continue
        refund_id, found = _recognise(payment.charge(charge_id), report, ledger_id)
        payment = evolve_all(payment, found, now)
        charge = payment.charge(charge_id)
        progress = _progress(charge, charge.refund(refund_id), report)
        payment = evolve_all(payment, progress, now)
        events += found + progress
    return events


def in_observing_order(charge: Charge, reports: Iterable[RefundReport]) -> list[RefundReport]:
    """Only what the standing refunds leave unexplained of an imported total can be put down to a failed one."""
    return sorted(reports, key=lambda report: report.state == "failed") if charge.unitemised_refunds else list(reports)


def is_refund_of(charge: Charge, report: RefundReport) -> bool:
    """A payment's refunds at the provider include those of its failed attempts, and what is no refund at all."""
    if any(other.provider_refund_id == report.refund_id for other in charge.non_refunds):
        return False
    same_attempt = not (report.charge_id and charge.provider_charge_id) or report.charge_id == charge.provider_charge_id
    return same_attempt or charge.refunds.at_provider(report.refund_id) is not None


def _recognise(charge: Charge, report: RefundReport, ledger_id: str) -> tuple[str, list[PaymentEvent]]:
    if known := charge.refunds.at_provider(report.refund_id):
        return known.id, []
    tag = report.tag if report.tag and report.tag.ledger_id == ledger_id else None
    ours = charge.find_refund(tag.subject_id) if tag else None
    if ours and ours.provider_refund_id is None:
        return ours.id, []
    forgotten = tag if ours is None else None
    found = refunds.RefundFound(
        charge_id=charge.id,
        refund_id=forgotten.subject_id if forgotten else ids.outside_refund_id(report.refund_id),
        provider_refund_id=report.refund_id,
        amount=report.amount,
        currency=report.currency,
        reason=report.reason,
        reference=forgotten.reference if forgotten else None,
        forgotten=forgotten is not None,
        provider_time=report.created_at,
    )
    events: list[PaymentEvent] = [found]
    if ours and report.state != "failed":
        evidence = f"The provider made {ours.id} twice: {ours.provider_refund_id} and {report.refund_id}."
        events += ask_a_person(charge, "refund_repeated", evidence, "accept", refund_id=found.refund_id)
    return found.refund_id, events


def _progress(charge: Charge, refund: Refund, report: RefundReport) -> list[PaymentEvent]:
    at_provider = refund.provider_refund_id is not None
    if refund.phase == "failed" and at_provider:
        return []
    if refund.phase == "succeeded" and report.state != "failed":
        return _traced(charge, refund, report)

    events: list[PaymentEvent] = []
    if report.state != "unrecognised" or not at_provider:
        final = report.state != "pending" or not at_provider
        events += settle_reviews(charge, _IN_DOUBT, f"The provider reports it {report.state}.", refund.id, final)
    if report.state == "failed":
        return [*events, _failed(charge, refund, report)]
    if refund.phase == "failed":
        evidence = "The provider made this refund after it was recorded as failed."
        events += ask_a_person(charge, "late_success", evidence, "accept", refund_id=refund.id)
    if (report.amount, report.currency) != (refund.amount, charge.currency):
        evidence = (
            f"We asked to refund {refund.amount} {charge.currency} and the provider reports "
            f"{report.amount} {report.currency} (minor units)."
        )
        events += ask_a_person(charge, "amount_mismatch", evidence, "accept", refund_id=refund.id)
    if report.state == "succeeded":
        # An imported total never includes what we had sent ourselves: see `observe_refunded_total`.
        counted = 0 if refund.provider_key else min(charge.unitemised_refunds, report.amount)
        refunded = refunds.ChargeRefunded(
            charge_id=charge.id,
            refund_id=refund.id,
            provider_refund_id=report.refund_id,
            amount=report.amount,
            currency=report.currency,
            already_counted=counted,
            provider_time=report.created_at and max(report.created_at, refund.created_at),
        )
        return [*events, refunded, *_traced(charge, refund, report)]
    if not at_provider:
        accepted = refunds.RefundAccepted(
            charge_id=charge.id,
            refund_id=refund.id,
            provider_refund_id=report.refund_id,
            amount=None if report.amount == refund.amount else report.amount,
        )
        events.append(accepted)
    if report.state == "unrecognised":
        evidence = f"The provider reports the refund as {report.provider_status!r}, which we do not know."
        events += ask_a_person(charge, "unknown_status", evidence, "accept", refund_id=refund.id)
    return events + _delayed(charge, refund, report)


def _failed(charge: Charge, refund: Refund, report: RefundReport) -> PaymentEvent:
    unexplained = 0
    if charge.unitemised_refunds and not refund.provider_key:
        pending = sum(r.amount for r in charge.refunds if r.phase == "accepted" and not r.provider_key and r != refund)
        unexplained = max(charge.unitemised_refunds - pending, 0)
    return refunds.RefundFailed(
        charge_id=charge.id,
        refund_id=refund.id,
        provider_refund_id=report.refund_id,
        failure=report.failure or _UNEXPLAINED,
        already_counted=min(unexplained, report.amount) or None,
    )


def observe_refunded_total(charge: Charge, total: int, refunded_at: datetime | None) -> list[PaymentEvent]:
    """An export's running total is a floor: only what no refund that we know of can explain is news."""
    if charge.phase != "succeeded" or total <= charge.imported_refund_total:
        return []
    # A refund that has failed since may have been in the total when the export was made.
    explained = sum(r.amount for r in (*charge.refunds, *charge.non_refunds) if r.provider_refund_id or r.provider_key)
    news = total - explained - charge.unitemised_refunds
    if news <= 0:
        return []
    return [
        refunds.RefundedTotalImported(
            charge_id=charge.id, total=total, amount=news, currency=charge.currency, provider_time=refunded_at
        )
    ]


def _delayed(charge: Charge, refund: Refund, report: RefundReport) -> list[PaymentEvent]:
    if not report.pending_reason or report.pending_reason == refund.pending_reason or len(refund.delays) >= _MAX_DELAYS:
        return []
    return [refunds.RefundDelayed(charge_id=charge.id, refund_id=refund.id, reason=report.pending_reason)]


def _traced(charge: Charge, refund: Refund, report: RefundReport) -> list[PaymentEvent]:
    if not report.bank_reference or refund.bank_reference:
        return []
    return [refunds.RefundTraced(charge_id=charge.id, refund_id=refund.id, bank_reference=report.bank_reference)]
