"""The postings that an event makes. Each moves money between our balance at the provider and one other account.

Closed months are worked out again from their events, so a stored event must make the same postings for ever. What
turns out to be wrong is put right by a `PostingCorrected`, never by a change here.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ledger.domain.events.base import Event
from ledger.domain.events.books import (
    Account,
    BalanceEntryRecorded,
    EntryKind,
    OpeningBalanceAdjusted,
    PostingCorrected,
)
from ledger.domain.events.charges import ChargeMerged
from ledger.domain.payment import Charge

PROVIDER_ACCOUNT: Account = "provider:stripe"

# The amount of a charge, refund or dispute is booked from its own events, so those kinds are not here.
ENTRY_ACCOUNTS: dict[EntryKind, Account] = {"fee": "fees", "payout": "bank", "other": "other"}


class Posting(NamedTuple):
    """`inflow` is what the provider's account gains, and is negative when it loses."""

    account: Account
    inflow: int
    currency: str

    @property
    def debit(self) -> Account:
        return PROVIDER_ACCOUNT if self.inflow > 0 else self.account

    @property
    def credit(self) -> Account:
        return self.account if self.inflow > 0 else PROVIDER_ACCOUNT

    @property
    def amount(self) -> int:
        return abs(self.inflow)


def postings_of(event: Event, before: Charge | None = None, after: Charge | None = None) -> Sequence[Posting]:
    """A charge's postings are the difference that the event made to it, so a reversal needs no rule of its own."""
    if after is None:
        return _outside_charges(event)
    if not after.amount_captured and not (before and before.amount_captured):
        return ()
    if (before is None or not before.amount_captured) and not (after.refunds or after.disputes):
        return (Posting("sales", after.amount_captured, after.currency),)
    moved = zip(_held(after), _held(before), strict=True)
    return [Posting(account, now - then, after.currency) for (account, now), (_, then) in moved if now != then]


def posted_at(event: Event, occurred_at: datetime, after: Charge | None) -> datetime:
    """A merge moves no money: it takes back what was booked twice."""
    return after.created_at if after and isinstance(event, ChargeMerged) else occurred_at


def _held(charge: Charge | None) -> tuple[tuple[Account, int], ...]:
    """What the charge has added to our balance at the provider, by the account that it came from."""
    if charge is None:
        return ("sales", 0), ("refunds", 0), ("disputes", 0)
    return (
        ("sales", charge.amount_captured - charge.amount_reversed),
        ("refunds", -charge.amount_refunded),
        ("disputes", -charge.amount_disputed),
    )


def _outside_charges(event: Event) -> Sequence[Posting]:
    if isinstance(event, OpeningBalanceAdjusted):
        return (Posting("opening", event.amount, event.currency),)
    if isinstance(event, PostingCorrected):
        return (Posting(event.account, event.amount, event.currency),)
    if not isinstance(event, BalanceEntryRecorded):
        return ()
    found = []
    if account := ENTRY_ACCOUNTS.get(event.kind):
        found.append(Posting(account, event.amount, event.currency))
    elif event.original_currency:
        found.append(Posting("conversions", -(event.original_amount or 0), event.original_currency))
        found.append(Posting("conversions", event.amount, event.currency))
    found.append(Posting("fees", -event.fee, event.currency))
    return [posting for posting in found if posting.inflow]
