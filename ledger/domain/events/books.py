"""What the books hold beside charges, and what bookkeepers do."""

from datetime import datetime
from typing import Literal

from ledger.domain.events.base import Event, WitnessedEvent

EntryKind = Literal["charge", "refund", "dispute", "fee", "payout", "other"]
Account = Literal[
    "provider:stripe", "sales", "refunds", "disputes", "fees", "bank", "conversions", "other", "suspense", "opening"
]
Package = Literal["xero", "quickbooks", "beancount"]


class BalanceEntryRecorded(WitnessedEvent):
    """Our balance at the provider changed by `amount` less `fee`, in the settlement currency."""

    stored_as = ("BalanceEntryRecorded", 1)
    entry_id: str
    kind: EntryKind
    provider_type: str
    amount: int
    fee: int
    currency: str
    source_id: str | None = None
    charge_id: str | None = None
    # What `amount` was before the provider converted it.
    original_amount: int | None = None
    original_currency: str | None = None


class PostingCorrected(WitnessedEvent):
    """`amount` moves from `account` to the provider's, so that a source's postings follow its balance entries."""

    stored_as = ("PostingCorrected", 1)
    source_id: str
    account: Account
    amount: int
    currency: str
    entry_id: str | None = None  # none when it takes back a posting from a time at which no money moved
    charge_id: str | None = None


class OpeningBalanceSet(Event):
    """The shop says that the provider held this much at this time. The adjustments that follow make it so."""

    stored_as = ("OpeningBalanceSet", 1)
    amount: int
    currency: str
    at: datetime


class OpeningBalanceAdjusted(Event):
    """This much is added to the provider's account, for the books to agree with the opening balance."""

    stored_as = ("OpeningBalanceAdjusted", 1)
    amount: int
    currency: str
    at: datetime

    def occurred_at(self, now: datetime) -> datetime:
        return self.at


class BooksClosed(Event):
    """Periods that end by `until` keep the figures that they have now."""

    stored_as = ("BooksClosed", 1)
    until: datetime
    reason: str | None = None
    differences: int | None = None  # what reconciling had found. Format 1 did not ask
    unreconciled: bool | None = None  # whether some of the time could not be reconciled


class BooksReopened(Event):
    """Periods that end after `since` take new postings again."""

    stored_as = ("BooksReopened", 1)
    since: datetime
    reason: str


class AccountsNamed(Event):
    """Journals for this accounting package call these accounts by the shop's own names."""

    stored_as = ("AccountsNamed", 1)
    package: Package
    names: dict[str, str]


class CustomerErased(Event):
    """An import takes no address from this customer's charges until now. The id is the shop's or the provider's."""

    stored_as = ("CustomerErased", 1)
    customer: str


class PayersErased(Event):
    """The email addresses behind these payer tokens are erased, and will not be stored again."""

    stored_as = ("PayersErased", 1)
    payers: tuple[str, ...]
    customer: str | None = None
    reason: str
