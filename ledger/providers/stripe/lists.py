"""Stripe's lists, and its balance transactions as entries."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote

from ledger.domain.provider_records import (
    EntryReport,
    ListedPayment,
    ProviderRecord,
    SourceRecord,
    payment_ids,
    source_of,
)
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport, SessionReport
from ledger.providers.lists import RETRY_SECONDS, Sleep, Unanswered, answered
from ledger.providers.stripe import params, reading
from ledger.providers.stripe.adapter import ENDLESS_LIST, IncompleteList, Stripe
from ledger.providers.stripe.entry_kinds import kind_of
from ledger.providers.stripe.transport import Json

Report = TypeVar("Report")


class StripeRecords:
    def __init__(self, stripe: Stripe, timeout_seconds: float, wait: Sleep) -> None:
        self._stripe = stripe
        self._timeout_seconds = timeout_seconds
        self._wait = wait

    async def payments(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[ListedPayment]]:
        async for page in self._pages("payment_intents", start, end, _read_intent, "data.latest_charge"):
            yield page
        # These add what was paid on an older intent, or with no intent at all.
        async for page in self._pages("charges", start, end, _read_charge):
            yield [listed for listed in page if listed.report.state == "succeeded"]

    async def sessions(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[SessionReport]]:
        # A shop that has no hosted pages need not give its key that permission.
        any_since = {"created": {"gte": math.floor(start.timestamp())}, "limit": 1}
        first = await self._get("/v1/checkout/sessions", any_since, missing=(403, 404))
        if first is None or (first.get("data") == [] and first.get("has_more") is False):
            return
        async for page in self._pages("checkout/sessions", start, end, dict):
            with _readable("sessions"):
                tagged = [reading.read_session(found) for found in page if reading.read_tag(found, "charge")]
            yield tagged

    def refunds(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[RefundReport]]:
        return self._pages("refunds", start, end, reading.read_refund)

    def disputes(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[DisputeReport]]:
        return self._pages("disputes", start, end, reading.read_dispute)

    def entries(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[EntryReport]]:
        return self._pages("balance_transactions", start, end, read_entry, "data.source")

    async def entry(self, entry_id: str) -> EntryReport | None:
        found = await self._get(params.object_path("balance_transactions", entry_id), {"expand": ["source"]})
        with _readable("entries"):
            return read_entry(found) if found else None

    async def source(self, source_id: str, entry_ids: Collection[str]) -> SourceRecord | None:
        if source_id in entry_ids or source_id.startswith("txn_"):
            lone = await self.entry(source_id)
            return SourceRecord(lone.created_at, [lone]) if lone else None
        if not (charge := await self._get(params.object_path("charges", source_id), {})):
            return None
        refunds = await self._all("refunds", {"charge": source_id}, dict)
        disputes = await self._all("disputes", {"charge": source_id}, dict) if charge.get("disputed") else []
        entries: dict[str, EntryReport] = {}
        named = set(entry_ids)
        for part in (charge, *refunds, *disputes):
            its_own = {"source": part.get("id"), "expand": ["data.source"]}
            entries |= {entry.entry_id: entry for entry in await self._all("balance_transactions", its_own, read_entry)}
            named.update(_named_entries(part))
        # Were an entry left out, its money would be taken off the books, so the filter alone is not trusted.
        for entry_id in sorted(named - entries.keys()):
            if entry := await self.entry(entry_id):
                entries[entry_id] = entry
        own = sorted((e for e in entries.values() if source_of(e) == source_id), key=lambda e: e.created_at)
        with _readable("charges"):
            if (created_at := reading.read_time(charge)) is None:
                raise reading.Unreadable("time")
            returned = list(map(reading.read_refund, refunds)), list(map(reading.read_dispute, disputes))
            return SourceRecord(created_at, own, _read_charge(charge), *returned)

    async def balance(self) -> Mapping[str, int] | None:
        if not (balance := await self._get("/v1/balance", {}, missing=(403, 404))):
            return None
        held: Counter[str] = Counter()
        # The list of entries covers these side balances too.
        for part in (balance, balance.get("issuing") or {}, balance.get("refund_and_dispute_prefunding") or {}):
            for funds in (*part.get("available", ()), *part.get("pending", ())):
                with _readable("balances"):
                    currency = reading.read_currency(funds)
                    held[currency] += reading.read_amount(funds, "amount", currency)
        return held

    async def _get(self, path: str, query: Json, missing: Collection[int] = (404,)) -> Json | None:
        reply = await answered(lambda: self._stripe.read(path, query, missing, self._timeout_seconds), self._wait)
        return reply.body if reply.status == 200 else None

    async def _all(self, kind: str, filters: Json, read: Callable[[Json], Report]) -> list[Report]:
        """Oldest first."""
        return [found async for page in self._filtered(kind, filters, read) for found in page][::-1]

    def _pages(
        self, kind: str, start: datetime, end: datetime, read: Callable[[Json], Report], expand: str | None = None
    ) -> AsyncIterator[Sequence[Report]]:
        filters: Json = {"created": {"gte": math.floor(start.timestamp()), "lt": math.ceil(end.timestamp())}}
        return self._filtered(kind, filters | ({"expand": [expand]} if expand else {}), read)

    async def _filtered(
        self, kind: str, filters: Json, read: Callable[[Json], Report]
    ) -> AsyncIterator[Sequence[Report]]:
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                async for page in self._stripe.pages(kind, filters, self._timeout_seconds):
                    with _readable(kind):
                        reports = list(map(read, page))
                    if page:  # after a failure, the list goes on from here
                        filters, waits = filters | {"starting_after": page[-1].get("id")}, iter(RETRY_SECONDS)
                    yield reports
                return
            except IncompleteList as gap:
                if gap.cause == ENDLESS_LIST or (seconds := next(waits, None)) is None:
                    raise Unanswered(gap.cause) from None
                await self._wait(seconds)


def dashboard_url(payment_id: str | None, object_id: str | None, live: bool) -> str | None:
    """The payment's page or, for an entry that has no payment, a search for it."""
    home = "https://dashboard.stripe.com" + ("" if live else "/test")
    if payment_id:
        return f"{home}/payments/{quote(payment_id, safe='')}"
    return f"{home}/search?query={quote(object_id, safe='')}" if object_id else None


def read_entry(entry: Json) -> EntryReport:
    currency, source = reading.read_currency(entry), entry.get("source")
    if not (entry_id := reading.text(entry, "id")) or not (created_at := reading.read_time(entry)):
        raise reading.Unreadable("id or time")
    report = EntryReport(
        entry_id=entry_id,
        kind=kind_of(entry, source.get("object") if isinstance(source, dict) else None),
        provider_type=reading.text(entry, "type") or "unknown",
        amount=reading.read_amount(entry, "amount", currency),
        fee=reading.read_amount(entry, "fee", currency),
        currency=currency,
        created_at=created_at,
        source_id=reading.object_id(entry, "source"),
        exchange_rate=reading.read_rate(entry),
        is_release=entry.get("reporting_category") == "partial_capture_reversal",
    )
    # A reserve or a fee can name a charge as its source too, without being that charge's money.
    if report.kind not in ("charge", "refund", "dispute"):
        return report
    if source and not isinstance(source, dict):
        raise reading.Unreadable("source")  # booked as `other`, it would count its charge or refund twice
    return _with_source(report, source or {})


def _with_source(entry: EntryReport, source: Json) -> EntryReport:
    listed: ProviderRecord
    match source.get("object"), entry.kind:
        case "charge", "charge":
            # A hold's charge bears the time of its authorisation. The entry bears that of its capture.
            charge = reading.read_charge(source)
            listed = _listed(charge._replace(captured_at=entry.created_at) if entry.amount > 0 else charge, source)
            amount, currency = charge.amount_captured or charge.amount, charge.currency
        case "refund", "charge" | "refund":
            listed = reading.read_refund(source)
            amount, currency = listed.amount, listed.currency
        case "dispute", "dispute":
            listed = reading.read_dispute(source)
            amount, currency = listed.amount, listed.currency
        case _:
            return replace(entry, kind="other")
    if payment_ids(listed)[1] is None:  # such as a refund from a customer's cash balance
        return replace(entry, kind="other")
    sign = (entry.amount > 0) - (entry.amount < 0)
    return replace(entry, source=listed, original_amount=sign * amount, original_currency=currency)


def _named_entries(source: Json) -> list[str]:
    named = [reading.object_id(source, name) for name in ("balance_transaction", "failure_balance_transaction")]
    named += (entry.get("id") for entry in source.get("balance_transactions") or () if isinstance(entry, dict))
    return [entry_id for entry_id in named if isinstance(entry_id, str)]


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    try:
        yield
    except reading.Unreadable as error:
        raise Unanswered(f"one of its {kind} has no {error}") from None


def _read_intent(intent: Json) -> ListedPayment:
    return _listed(reading.read_intent(intent), intent.get("latest_charge"))


def _read_charge(charge: Json) -> ListedPayment:
    return _listed(reading.read_charge(charge), charge)


def _listed(report: PaymentReport, charge: object) -> ListedPayment:
    if not isinstance(charge, dict) or "amount_refunded" not in charge:
        return ListedPayment(report)
    refunded = reading.read_amount(charge, "amount_refunded", report.currency)
    return ListedPayment(report, refunded, bool(charge.get("disputed")))
