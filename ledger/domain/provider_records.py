"""What a provider's lists say, in words that belong to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from ledger.domain.events.books import BalanceEntryRecorded, EntryKind
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport


@dataclass(frozen=True, slots=True)
class ListedPayment:
    """`amount_refunded` counts pending refunds too. If it is None, nothing is known of refunds or disputes."""

    report: PaymentReport
    amount_refunded: int | None = None
    disputed: bool = False


ProviderRecord = ListedPayment | RefundReport | DisputeReport


@dataclass(frozen=True, slots=True)
class EntryReport:
    """One change to our balance at the provider. `source` is the charge, refund or dispute that caused it."""

    entry_id: str
    kind: EntryKind
    provider_type: str
    amount: int
    fee: int
    currency: str
    created_at: datetime
    source_id: str | None = None
    source: ProviderRecord | None = None
    # `amount` in the currency of the source.
    original_amount: int = 0
    original_currency: str | None = None
    exchange_rate: Fraction | None = None
    is_release: bool = False  # of the part of a hold that was not captured

    @property
    def is_reversal(self) -> bool:
        """Whether it takes a payment back out of the balance, as when a bank debit fails."""
        return self.kind == "charge" and self.amount < 0 and not self.is_release

    def as_event(self, charge_id: str | None) -> BalanceEntryRecorded:
        converted = self.original_currency not in (None, self.currency) and not is_pending(self.source)
        return BalanceEntryRecorded(
            entry_id=self.entry_id,
            kind=self.kind,
            provider_type=self.provider_type,
            amount=self.amount,
            fee=self.fee,
            currency=self.currency,
            source_id=self.source_id,
            charge_id=charge_id,
            original_amount=self.original_amount if converted else None,
            original_currency=self.original_currency if converted else None,
            provider_time=self.created_at,
        )


@dataclass(frozen=True, slots=True)
class SourceRecord:
    """A charge with all its refunds, disputes and entries, or else one entry that has no charge. Oldest first."""

    created_at: datetime
    entries: Sequence[EntryReport] = ()
    payment: ListedPayment | None = None
    refunds: Sequence[RefundReport] = ()
    disputes: Sequence[DisputeReport] = ()


def source_of(entry: EntryReport) -> str:
    """The id under which the entry is reconciled: that of the provider's charge, or else its own."""
    return (payment_ids(entry.source)[1] if entry.source else None) or entry.entry_id


def is_pending(listed: ProviderRecord | None) -> bool:
    """Whether the provider has yet to say if the money stays where it has moved."""
    if isinstance(listed, ListedPayment):
        return listed.report.state not in ("succeeded", "declined", "canceled")
    return isinstance(listed, RefundReport) and listed.state not in ("succeeded", "failed")


def correction_stream(source_id: str) -> str:
    return f"corrections:{source_id}"


def entry_stream(entry_id: str) -> str:
    """A stream to each entry, so that no two runs can both book it."""
    return f"entry:{entry_id}"


def payment_ids(listed: ProviderRecord) -> tuple[str | None, str | None]:
    """The provider's payment and charge that it belongs to."""
    report = listed.report if isinstance(listed, ListedPayment) else listed
    return report.payment_id, report.charge_id


def ids_to_try(listed: ProviderRecord) -> tuple[str | None, str | None]:
    """A failed attempt that an export called paid is a charge of its own, beside any that its payment became."""
    payment_id, charge_id = payment_ids(listed)
    has_failed = isinstance(listed, ListedPayment) and listed.report.state == "declined"
    return (charge_id, payment_id) if has_failed else (payment_id, charge_id)
