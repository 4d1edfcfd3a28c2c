"""What a provider's lists say, in words that belong to no provider."""

from dataclasses import dataclass
from datetime import datetime

from ledger.domain.events.books import BalanceEntryRecorded, EntryKind
from ledger.domain.reports import DisputeReport, PaymentReport, RefundReport


@dataclass(frozen=True, slots=True)
class ListedPayment:
    """`amount_refunded` counts pending refunds too. If it is None, nothing is known of refunds or disputes."""

    report: PaymentReport
    amount_refunded: int | None = None
    disputed: bool = False


Listed = ListedPayment | RefundReport | DisputeReport


@dataclass(frozen=True, slots=True)
class EntryReport:
    """One change to our balance at the provider. `source` is the charge, refund or dispute that caused it."""

    entry_id: str
    kind: EntryKind
    provider_type: str
    amount: int
    fee: int
    currency: str
    created_at: datetime | None
    source_id: str | None = None
    source: Listed | None = None
    # `amount` in the currency of the source.
    original_amount: int = 0
    original_currency: str | None = None

    def as_event(self, charge_id: str | None) -> BalanceEntryRecorded:
        converted = self.original_currency not in (None, self.currency)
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


def entry_stream(entry_id: str) -> str:
    """A stream to each entry, so that no two runs can both book it."""
    return f"entry:{entry_id}"


def payment_ids(listed: Listed) -> tuple[str | None, str | None]:
    """The provider's payment and charge that it belongs to."""
    report = listed.report if isinstance(listed, ListedPayment) else listed
    return report.payment_id, report.charge_id
