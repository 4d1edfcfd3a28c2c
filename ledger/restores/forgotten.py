"""Holding the provider's objects against the log, to tell which of ours it has forgotten."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import structlog

from ledger.controls.streams import read_controls
from ledger.domain import ids
from ledger.domain.observe.adoption import own_tag
from ledger.domain.payment import Payment
from ledger.domain.provider_states import PaymentReport, RefundReport
from ledger.payments.repository import PaymentRepository
from ledger.payments.streams import fold_until
from ledger.restores import rules

logger = structlog.get_logger()

Report = TypeVar("Report", bound=rules.Report)


async def find_forgotten(log: PaymentRepository, reports: Iterable[Report], log_end: int | None = None) -> list[Report]:
    """Those that the log lacked at `log_end`, or lacks now."""
    tagged = [report for report in reports if _is_ours(report, log.ledger_id)]
    suspects = await _lacking(log, tagged, [_tagged_stream(report) for report in tagged], log_end)
    # A refund's tag names no stream, and an import may have booked a payment outside the one that it names.
    owners = await log.store.owners([_id_of(report) for report in suspects]) if suspects else []
    return await _lacking(log, suspects, owners, log_end)


async def hold_if_forgotten(log: PaymentRepository, reports: Sequence[rules.Report]) -> None:
    """For whatever reads the provider in the ordinary way. Call it before recording, which would hide the evidence."""
    forgotten = await find_forgotten(log, (report for report in reports if not rules.takes_no_money(report)))
    if not forgotten:
        return
    controls = await read_controls(log.store)
    if not controls.awaits_resume and (controls.hold is None or controls.hold.cause == "restart"):
        logger.error("forgotten_work", code="forgotten_work", provider_id=_id_of(forgotten[0]))
        oldest = min(report.created_at or log.now() for report in forgotten)
        # Nothing says when the log went back, or when the other copy began.
        await log.store.holds.begin(list_from=oldest - rules.UNNOTICED_FOR)


async def hold_if_refund_forgotten(log: PaymentRepository, payment: Payment, refunds: Sequence[RefundReport]) -> None:
    """The same for one payment's refunds, at no cost while it knows them all. It may be older than they are."""
    suspects = [refund for refund in refunds if _is_ours(refund, log.ledger_id) and rules.is_forgotten(refund, payment)]
    if suspects:
        payment = await log.load(payment.stream)
        await hold_if_forgotten(log, [refund for refund in suspects if rules.is_forgotten(refund, payment)])


async def _lacking(
    log: PaymentRepository, reports: Sequence[Report], streams: Sequence[str | None], log_end: int | None
) -> list[Report]:
    names = sorted({stream for stream in streams if stream})
    histories = await log.store.read_streams(names) if names else []
    payments = {name: fold_until(name, history, log_end) for name, history in zip(names, histories, strict=True)}
    places = zip(reports, streams, strict=True)
    return [report for report, stream in places if not stream or rules.is_forgotten(report, payments[stream])]


def _is_ours(report: rules.Report, ledger_id: str) -> bool:
    if isinstance(report, PaymentReport):
        return bool(report.payment_id and own_tag(report, ledger_id))
    return report.tag is not None and report.tag.ledger_id == ledger_id


def _tagged_stream(report: rules.Report) -> str | None:
    reference = report.tag.reference if isinstance(report, PaymentReport) and report.tag else None
    return ids.payment_stream(reference) if reference else None


def _id_of(report: rules.Report) -> str:
    """The id that leads to its stream. A refund has ours before it has the provider's."""
    if isinstance(report, RefundReport):
        return report.tag.subject_id if report.tag else report.refund_id
    return report.payment_id or ""
