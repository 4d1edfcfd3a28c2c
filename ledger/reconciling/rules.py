"""What the log says of a thing, against what the provider says. None means that neither side has money in it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, get_args

from ledger.domain.events.books import BalanceEntryRecorded, EntryKind
from ledger.domain.observe.disputes import exported_dispute_id
from ledger.domain.payment import Charge, Dispute, Refund
from ledger.domain.provider_records import EntryReport, ListedPayment, ProviderRecord, payment_ids
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport

Outcome = Literal["only_ours", "only_theirs", "different", "in_flight", "unbooked", "matched"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
DIFFERENCES: tuple[Outcome, ...] = ("only_ours", "only_theirs", "different")
FindingKind = Literal[EntryKind, "settlement", "postings", "total", "balance"]

_MAY_YET_PAY = ("requires_action", "processing", "authorized")


@dataclass(frozen=True, slots=True)
class Side:
    amount: int
    currency: str
    status: str


@dataclass(frozen=True, slots=True)
class Finding:
    outcome: Outcome
    kind: FindingKind
    provider_id: str | None
    ours: Side | None
    theirs: Side | None
    occurred_at: datetime | None = None
    charge: str | None = None
    reference: str | None = None
    adopted: bool = False
    provider_payment_id: str | None = None
    detail: str | None = None


Findings = list[Finding]
Job = Callable[[], Awaitable[Findings]]
# Runs jobs, in any order or all at once.
Together = Callable[[Sequence[Job]], Awaitable[Findings]]


def was_paid_by(charge: Charge, report: PaymentReport | RefundReport | DisputeReport) -> bool:
    """A payment may have had attempts that failed before the one that paid."""
    if charge.phase != "succeeded":
        return False
    if charge.provider_charge_id:
        return charge.provider_charge_id == report.charge_id
    return not isinstance(report, PaymentReport) or report.state == "succeeded"


def is_paid_again(charge: Charge, report: PaymentReport) -> bool:
    """Whether another attempt has paid than the one on record, as after a debit that was returned."""
    attempts = {charge.provider_charge_id, report.charge_id}
    return charge.phase == report.state == "succeeded" and None not in attempts and len(attempts) == 2


def compare_payment(charge: Charge | None, listed: ListedPayment, is_tagged_ours: bool) -> Finding | None:
    report, paid = listed.report, listed.report.state == "succeeded"
    ours = _charged(charge) if charge else None
    theirs = Side(report.amount_captured if paid else report.amount, report.currency, report.state)
    outcome: Outcome
    if charge is None or ours is None or charge.is_dead:
        if not paid and not (is_tagged_ours and report.state in _MAY_YET_PAY):
            return None
        outcome = "different" if charge else "only_theirs"
    elif charge.is_open:
        if _waits_for_its_buyer(charge, report):
            return None
        outcome = "in_flight"
    elif not paid and charge.amount_reversed == charge.amount_captured:
        return None
    elif replace(ours, status=charge.phase) != theirs:
        outcome = "different"
    elif listed.amount_refunded is not None and charge.unitemised_refunds > listed.amount_refunded:
        # An imported total has no refund of its own to compare.
        ours = Side(ours.amount - charge.amount_refunded, ours.currency, "net_of_refunds")
        theirs = Side(theirs.amount - listed.amount_refunded, theirs.currency, "net_of_refunds")
        outcome = "different"
    else:
        outcome = "matched"
    provider_id = report.charge_id or report.payment_id
    return about(charge, Finding(outcome, "charge", provider_id, ours, theirs, report.created_at), listed)


def _waits_for_its_buyer(charge: Charge, report: PaymentReport) -> bool:
    """An unpaid intent of the guard's may stay open for ever, and must not keep its period from agreeing."""
    is_unpaid = charge.phase in ("started", "declined", "requires_action") and charge.status != "needs_review"
    shows_no_money = report.state in ("unconfirmed", "declined", "requires_action") and not report.voucher
    return charge.guard is not None and is_unpaid and shows_no_money


def unlisted_charge(charge: Charge) -> Finding | None:
    if charge.is_dead:
        return None
    provider_id = charge.provider_charge_id or charge.provider_payment_id
    outcome: Outcome = "only_ours" if provider_id else "in_flight"
    return about(charge, Finding(outcome, "charge", provider_id, _charged(charge), None, charge.created_at))


def booked_twice(charge: Charge, twin: Charge) -> Finding:
    provider_id = charge.provider_charge_id or charge.provider_payment_id
    detail = f"It is the same payment as {twin.id}, under its other id. A run that records merges the two."
    return about(
        charge, Finding("only_ours", "charge", provider_id, _charged(charge), None, charge.created_at, detail=detail)
    )


def find_refund(charge: Charge | None, report: RefundReport) -> Refund | None:
    if charge and (known := charge.refunds.at_provider(report.refund_id)):
        return known
    tagged = charge.find_refund(report.tag.subject_id) if charge and report.tag else None
    return tagged if tagged and tagged.provider_refund_id is None else None


def compare_refund(charge: Charge | None, report: RefundReport, imported: bool = False) -> Finding | None:
    """`imported` means that an export's refunded total accounts for it."""
    refund, theirs = find_refund(charge, report), Side(report.amount, report.currency, report.state)
    ours = Side(refund.amount, charge.currency, charge.refund_status(refund)) if charge and refund else None
    outcome: Outcome
    if report.state == "failed" and (refund is None or refund.phase == "failed"):
        return None
    if refund is None or ours is None:
        outcome, ours = ("matched", replace(theirs, status="imported")) if imported else ("only_theirs", None)
    elif refund.is_open:
        outcome = "in_flight"
    else:
        outcome = "matched" if replace(ours, status=refund.phase) == theirs else "different"
    return about(charge, Finding(outcome, "refund", report.refund_id, ours, theirs, report.created_at), report)


def unlisted_refund(charge: Charge, refund: Refund) -> Finding | None:
    if refund.phase == "failed":
        return None
    ours = Side(refund.amount, charge.currency, charge.refund_status(refund))
    outcome: Outcome = "only_ours" if refund.provider_refund_id else "in_flight"
    return about(charge, Finding(outcome, "refund", refund.provider_refund_id, ours, None, refund.created_at))


def find_dispute(charge: Charge | None, report: DisputeReport) -> Dispute | None:
    if charge is None:
        return None
    known = {dispute.id: dispute for dispute in charge.disputes}
    return known.get(report.dispute_id) or known.get(exported_dispute_id(charge))


def compare_dispute(charge: Charge | None, report: DisputeReport) -> Finding:
    """Only the money is compared: a dispute's status changes often, and moves none."""
    dispute, theirs = find_dispute(charge, report), _disputed(report, report.currency)
    ours = _disputed(dispute, charge.currency) if charge and dispute else None
    outcome: Outcome = "only_theirs" if ours is None else "matched" if ours == theirs else "different"
    return about(
        charge,
        Finding(outcome, "dispute", report.dispute_id, ours, theirs, report.funds_moved_at or report.created_at),
        report,
    )


def unlisted_dispute(charge: Charge, dispute: Dispute) -> Finding:
    return about(
        charge,
        Finding("only_ours", "dispute", dispute.id, _disputed(dispute, charge.currency), None, charge.created_at),
    )


def compare_entry(charge: Charge | None, booked: BalanceEntryRecorded | None, report: EntryReport) -> Finding | None:
    """The ledger learns the fee on a payment in no other way, so that not having booked it yet is no difference.

    One that has changed since it was booked is judged by its source's postings, which may have been corrected.
    """
    ours, theirs = _net(booked) if booked else None, _net(report)
    if ours not in (None, theirs):
        return None
    outcome: Outcome = "matched" if ours else "unbooked" if report.source else "only_theirs"
    return about(
        charge, Finding(outcome, _kind(report.kind), report.entry_id, ours, theirs, report.created_at), report.source
    )


def unlisted_entry(booked: BalanceEntryRecorded) -> Finding:
    kind = _kind(booked.kind)
    return Finding("only_ours", kind, booked.entry_id, _net(booked), None, booked.provider_time, booked.charge_id)


def _kind(kind: EntryKind) -> FindingKind:
    return "settlement" if kind in ("charge", "refund", "dispute") else kind


def _charged(charge: Charge) -> Side:
    return Side(charge.amount_captured or charge.terms.amount, charge.currency, charge.status)


def _net(entry: BalanceEntryRecorded | EntryReport) -> Side:
    return Side(entry.amount - entry.fee, entry.currency, entry.provider_type)


def _disputed(dispute: Dispute | DisputeReport, currency: str) -> Side:
    amount = dispute.part_withdrawn or dispute.amount
    return Side(amount, currency, "funds_withdrawn" if dispute.funds_withdrawn else "funds_kept")


def about(charge: Charge | None, finding: Finding, listed: ProviderRecord | None = None) -> Finding:
    """Names the charge, its order and the provider's payment, as far as they are known."""
    named = (
        *(payment_ids(listed) if listed else ()),
        *((charge.provider_payment_id, charge.provider_charge_id) if charge else ()),
    )
    charge_id, reference = (charge.id, charge.reference) if charge else (None, None)
    return replace(finding, charge=charge_id, reference=reference, provider_payment_id=next(filter(None, named), None))
