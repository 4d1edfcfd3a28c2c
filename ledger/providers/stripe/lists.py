"""Stripe's lists, and its balance transactions as entries."""

import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from ledger.domain.events.books import EntryKind
from ledger.domain.listed import EntryReport, Listed, ListedPayment
from ledger.domain.reports import DisputeReport, PaymentReport, RefundReport
from ledger.providers.lists import RETRY_SECONDS, Unanswered, Wait, no_wait
from ledger.providers.stripe import reading
from ledger.providers.stripe.adapter import ENDLESS_LIST, IncompleteList, Stripe
from ledger.providers.stripe.transport import Json

Report = TypeVar("Report")

_PAGE = 100
_PAYOUT_TYPES = ("payout", "payout_cancel", "payout_failure")
_FEE_TYPES = ("stripe_fee", "stripe_fx_fee", "tax_fee")
# A reserve or a fee can name a charge as its source too, without being that charge's money.
_SOURCE_OWN_TYPES = (
    "charge",
    "payment",
    "payment_failure_refund",
    "refund",
    "payment_refund",
    "refund_failure",
    "adjustment",
)


class StripeLists:
    def __init__(self, stripe: Stripe, timeout_seconds: float, wait: Wait = no_wait) -> None:
        self._stripe = stripe
        self._timeout_seconds = timeout_seconds
        self._wait = wait

    async def payments(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[ListedPayment]]:
        async for page in self._pages("payment_intents", start, end, _read_intent, "data.latest_charge"):
            yield page
        # These add what was paid on an older intent, or with no intent at all.
        async for page in self._pages("charges", start, end, _read_charge):
            yield [listed for listed in page if listed.report.state == "succeeded"]

    def refunds(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[RefundReport]]:
        return self._pages("refunds", start, end, reading.read_refund)

    def disputes(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[DisputeReport]]:
        return self._pages("disputes", start, end, reading.read_dispute)

    def entries(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[EntryReport]]:
        return self._pages("balance_transactions", start, end, read_entry, "data.source")

    async def _pages(
        self, kind: str, start: datetime, end: datetime, read: Callable[[Json], Report], expand: str | None = None
    ) -> AsyncIterator[Sequence[Report]]:
        filters: Json = {"created": {"gte": math.floor(start.timestamp()), "lt": math.ceil(end.timestamp())}}
        if expand:
            filters["expand"] = [expand]
        page: list[Report] = []
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                async for found in self._stripe.every(kind, dict(filters), self._timeout_seconds):
                    page.append(read(found))
                    # After a failure, the list goes on from here.
                    filters["starting_after"], waits = found["id"], iter(RETRY_SECONDS)
                    if len(page) == _PAGE:
                        yield page
                        page = []
                break
            except reading.Unreadable as error:
                raise Unanswered(f"one of its {kind} has no {error}") from None
            except IncompleteList as gap:
                if gap.cause == ENDLESS_LIST or (seconds := next(waits, None)) is None:
                    raise Unanswered(gap.cause) from None
                await self._wait(seconds)
        yield page


def read_entry(entry: Json) -> EntryReport:
    currency, provider_type = reading.read_currency(entry), reading.text(entry, "type") or "unknown"
    if not (entry_id := reading.text(entry, "id")):
        raise reading.Unreadable("id")
    report = EntryReport(
        entry_id=entry_id,
        kind=_own_kind(provider_type, reading.text(entry, "reporting_category")),
        provider_type=provider_type,
        amount=reading.read_amount(entry, "amount", currency),
        fee=reading.read_amount(entry, "fee", currency),
        currency=currency,
        created_at=reading.read_time(entry),
        source_id=reading.object_id(entry, "source"),
    )
    if provider_type not in _SOURCE_OWN_TYPES or report.kind == "fee" or not report.source_id:
        return report
    if not isinstance(source := entry["source"], dict):
        if provider_type == "adjustment":
            return report
        raise reading.Unreadable("source")  # booked as `other`, it would count its charge or refund twice
    return _with_source(report, source)


def _own_kind(provider_type: str, category: str | None) -> EntryKind:
    if provider_type in _PAYOUT_TYPES:
        return "payout"
    return "fee" if provider_type in _FEE_TYPES or category == "fee" else "other"


def _with_source(entry: EntryReport, source: Json) -> EntryReport:
    def caused_by(kind: EntryKind, listed: Listed, amount: int, currency: str) -> EntryReport:
        sign = (entry.amount > 0) - (entry.amount < 0)
        return replace(entry, kind=kind, source=listed, original_amount=sign * amount, original_currency=currency)

    match source.get("object"):
        case "charge" if entry.provider_type != "adjustment":
            # A hold's charge bears the time of its authorisation. The entry bears that of its capture.
            charge = replace(reading.read_charge(source), captured_at=entry.created_at)
            return caused_by("charge", _listed(charge, source), charge.amount_captured, charge.currency)
        case "refund":
            refund = reading.read_refund(source)
            return caused_by("refund", refund, refund.amount, refund.currency)
        case "dispute":
            dispute = reading.read_dispute(source)
            return caused_by("dispute", dispute, dispute.amount, dispute.currency)
    return entry


def _read_intent(intent: Json) -> ListedPayment:
    return _listed(reading.read_intent(intent), intent.get("latest_charge"))


def _read_charge(charge: Json) -> ListedPayment:
    return _listed(reading.read_charge(charge), charge)


def _listed(report: PaymentReport, charge: object) -> ListedPayment:
    if not isinstance(charge, dict) or "amount_refunded" not in charge:
        return ListedPayment(report)
    refunded = reading.read_amount(charge, "amount_refunded", report.currency)
    return ListedPayment(report, refunded, bool(charge.get("disputed")))
