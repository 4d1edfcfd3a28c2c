"""What one source's postings should be, and the events that make them so.

A source is a charge at the provider with its refunds and disputes, or an entry that belongs to no charge. Its entries
say how much moved, and when. The ledger's charge says which account that belongs in, and the rest is `suspense`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple

from ledger.books.postings import ENTRY_ACCOUNTS
from ledger.domain.events import PaymentEvent
from ledger.domain.events.books import Account, EntryKind, PostingCorrected
from ledger.domain.events.charges import ChargeAdjusted, ChargeIdentified
from ledger.domain.events.refunds import RefundReclassified
from ledger.domain.money import at_one_rate, is_rate_difference
from ledger.domain.payment import Charge
from ledger.domain.provider_records import EntryReport, SourceRecord, is_pending
from ledger.domain.provider_states import PaymentReport, RefundReport
from ledger.reconciling.rules import find_dispute, find_refund, is_paid_again

_ACCOUNTS: dict[EntryKind, Account] = {"charge": "sales", "refund": "refunds", "dispute": "disputes", **ENTRY_ACCOUNTS}

# Every time zone's days begin on a quarter hour. So a sale that is posted a second before its entry needs no mending.
_QUARTER_HOUR_SECONDS = 900


class DatedPosting(NamedTuple):
    at: datetime
    account: Account
    inflow: int
    currency: str
    entry_id: str | None = None

    @property
    def cell(self) -> tuple[int, Account, str]:
        return int(self.at.timestamp()) // _QUARTER_HOUR_SECONDS, self.account, self.currency


class ReportedPosting(NamedTuple):
    """`stream` is that of its event, unless that is a charge's own."""

    stream: str | None
    charge_id: str | None
    posting: DatedPosting


@dataclass(frozen=True, slots=True)
class Part:
    """A sale, refund or dispute. `explained` is what the ledger says that it has added to the provider's balance."""

    account: Account
    amount: int
    currency: str
    created_at: datetime
    explained: int
    entries: Sequence[EntryReport] = ()
    is_pending: bool = False

    def values(self) -> list[int]:
        """Each entry's amount in the part's own currency. The last takes up any movement of the exchange rate."""
        if all(entry.currency == self.currency for entry in self.entries):
            return [entry.amount for entry in self.entries]
        shares = at_one_rate([(entry.amount, entry.exchange_rate) for entry in self.entries])
        # What stands for the whole amount: all the captures of a sale, or the first withdrawal of anything else.
        captures = sum(share for share in shares if share > 0) if self.account == "sales" else 0
        whole = captures or abs(next(filter(None, shares), Fraction(1)))
        values = [
            entry.amount if entry.currency == self.currency else round(self.amount * share / whole)
            for entry, share in zip(self.entries, shares, strict=True)
        ]
        if is_rate_difference(gap := self.explained - sum(values), self.amount):
            values[-1] += gap
        return values

    @property
    def unexplained(self) -> int:
        if self.is_pending:
            return 0
        rest = sum(self.values()) - self.explained
        # A dispute can give back more than it took, which leaves no more of the charge to refund.
        return min(rest, 0) if self.account == "disputes" and not self.explained else rest


def parts_of(record: SourceRecord, charge: Charge | None) -> list[Part]:
    """`charge` is the ledger's record of this very payment, if it has it as paid."""
    if record.payment is None:
        return []
    sale = _sale(record, record.payment.report, charge)
    return [sale, *_refunds(record, charge, sale.created_at), *_disputes(record, charge, sale.created_at)]


def wanted_postings(record: SourceRecord, parts: Iterable[Part]) -> list[DatedPosting]:
    wanted = [posting for e in record.entries if e.kind in ENTRY_ACCOUNTS for posting in entry_postings(e)]
    for part in parts:
        for entry, value in zip(part.entries, part.values(), strict=True):
            wanted += _postings(entry, "suspense" if part.is_pending else part.account, value, part.currency)
        if rest := part.unexplained:
            last = part.entries[-1] if part.entries else None
            at, entry_id = (last.created_at, last.entry_id) if last else (part.created_at, None)
            wanted.append(DatedPosting(at, part.account, -rest, part.currency, entry_id))
            wanted.append(DatedPosting(at, "suspense", rest, part.currency, entry_id))
    return wanted


def entry_postings(entry: EntryReport) -> list[DatedPosting]:
    """What the entry should post if it moves the whole of its source, as nearly all do."""
    account = "suspense" if is_pending(entry.source) else _ACCOUNTS[entry.kind]
    return _postings(entry, account, entry.original_amount, entry.original_currency or entry.currency)


def gaps_between(posted: Iterable[DatedPosting], wanted: Iterable[DatedPosting]) -> list[DatedPosting]:
    """What must be posted for the two to be alike: at the entry's time, or else at that of the posting taken back."""
    gaps: Counter[tuple[int, Account, str]] = Counter()
    places = {}
    for sign, postings in ((-1, posted), (1, wanted)):
        for posting in postings:
            gaps[cell := posting.cell] += sign * posting.inflow
            places[cell] = posting
    return sorted((places[cell]._replace(inflow=gap) for cell, gap in gaps.items() if gap), key=lambda gap: gap[:4])


def corrections(source_id: str, charge_id: str | None, gaps: Iterable[DatedPosting]) -> list[PostingCorrected]:
    return [
        PostingCorrected(
            source_id=source_id,
            account=gap.account,
            amount=gap.inflow,
            currency=gap.currency,
            entry_id=gap.entry_id,
            charge_id=charge_id,
            provider_time=gap.at,
        )
        for gap in gaps
    ]


def adjustments(record: SourceRecord, charge: Charge) -> list[PaymentEvent]:
    """What only the entries can tell of a paid charge, so that what is left to refund follows them too."""
    if record.payment is None:
        return []
    sale = _sale(record, report := record.payment.report, charge)
    if not sale.entries or sale.currency != charge.currency:
        return []
    times = {entry.source_id: entry.created_at for entry in sale.entries}
    events: list[PaymentEvent] = [
        RefundReclassified(charge_id=charge.id, refund_id=refund.id, provider_time=times[refund.provider_refund_id])
        for refund in charge.refunds
        if refund.provider_refund_id in times and not refund.is_open and not refund.provider_key
    ]
    values = list(zip(sale.entries, sale.values(), strict=True))
    is_converted = any(entry.currency != sale.currency for entry in sale.entries)
    captured, gap = charge.amount_captured, report.amount_captured - sum(v for e, v in values if not e.is_reversal)
    if report.state == "succeeded" and (not gap or (is_converted and is_rate_difference(gap, sale.amount))):
        captured = report.amount_captured
    taken_back = 0
    if any(entry.is_reversal for entry in sale.entries):
        taken_back = min(max(captured - sum(value for _, value in values), 0), captured)
        if is_converted and is_rate_difference(captured - taken_back, captured):
            taken_back = captured
    if (captured, taken_back) != (charge.amount_captured, charge.amount_reversed):
        at = sale.entries[-1].created_at
        events.append(
            ChargeAdjusted(charge_id=charge.id, amount_captured=captured, amount_reversed=taken_back, provider_time=at)
        )
    return events


def change_of_attempt(record: SourceRecord, charge: Charge) -> list[PaymentEvent]:
    """Makes this source the one that paid the charge, if it holds money and all of the other's was taken back."""
    if record.payment is None or not is_paid_again(charge, report := record.payment.report):
        return []
    if charge.amount_reversed < charge.amount_captured or sum(_sale(record, report, None).values()) <= 0:
        return []
    payment_id, attempt_id = report.payment_id or "", report.charge_id or ""
    return [ChargeIdentified(charge_id=charge.id, provider_payment_id=payment_id, provider_charge_id=attempt_id)]


def _sale(record: SourceRecord, report: PaymentReport, charge: Charge | None) -> Part:
    entries = [entry for entry in record.entries if entry.kind == "charge"]
    released = sum(e.source.amount for e in entries if e.is_release and isinstance(e.source, RefundReport))
    amount = report.amount_captured + released if report.state == "succeeded" else report.amount
    explained = charge.amount_captured - charge.amount_reversed if charge else 0
    return Part("sales", amount, report.currency, record.created_at, explained, entries, is_pending(record.payment))


def _refunds(record: SourceRecord, charge: Charge | None, charged_at: datetime) -> Iterator[Part]:
    unitemised, met = charge.unitemised_refunds if charge else 0, set()
    by_source: dict[str | None, list[EntryReport]] = defaultdict(list)
    for entry in record.entries:
        by_source[entry.source_id].append(entry)
    for report in record.refunds:
        refund, explained, entries = find_refund(charge, report), 0, by_source[report.refund_id]
        if any(entry.kind == "charge" for entry in entries):
            continue
        if refund and refund.phase == "succeeded":
            explained = refund.amount
        elif report.state != "failed" and not (refund and refund.provider_key) and report.amount <= unitemised:
            explained, unitemised = report.amount, unitemised - report.amount
        met.add(refund.id if refund else None)
        entries = [entry for entry in entries if entry.kind == "refund"]
        created_at = report.created_at or charged_at
        yield Part("refunds", report.amount, report.currency, created_at, -explained, entries, is_pending(report))
    if charge:
        for refund in charge.refunds:
            if refund.phase == "succeeded" and refund.id not in met:
                yield Part("refunds", refund.amount, charge.currency, refund.created_at, -refund.amount)
        if unitemised:
            yield Part("refunds", unitemised, charge.currency, charged_at, -unitemised)


def _disputes(record: SourceRecord, charge: Charge | None, charged_at: datetime) -> Iterator[Part]:
    unmet = {dispute.id: dispute for dispute in (charge.disputes if charge else ())}
    for report in record.disputes:
        known = find_dispute(charge, report)
        dispute = unmet.pop(known.id, None) if known else None
        entries = [e for e in record.entries if e.source_id == report.dispute_id and e.kind == "dispute"]
        explained = -dispute.amount_withdrawn if dispute else 0
        yield Part("disputes", report.amount, report.currency, report.funds_moved_at or charged_at, explained, entries)
    if charge:
        for dispute in unmet.values():
            yield Part("disputes", dispute.amount, charge.currency, charged_at, -dispute.amount_withdrawn)


def _postings(entry: EntryReport, account: Account, value: int, currency: str) -> list[DatedPosting]:
    """Money in suspense stays as it settled: nothing is converted until there is a sale or a refund to convert."""
    moved: list[tuple[Account, int, str]] = [(account, entry.amount, entry.currency)]
    if currency != entry.currency and account != "suspense":
        moved = [(account, value, currency), ("conversions", -value, currency), ("conversions", *moved[0][1:])]
    moved.append(("fees", -entry.fee, entry.currency))
    return [DatedPosting(entry.created_at, *posting, entry.entry_id) for posting in moved if posting[1]]
