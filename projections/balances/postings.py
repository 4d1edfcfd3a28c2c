"""The postings that an event makes. Each moves money between our balance at the provider and one other account."""

from collections.abc import Sequence
from typing import NamedTuple

from ledger.domain.bookkeeping import Account
from ledger.domain.events.books import BalanceEntryRecorded, EntryKind, OpeningBalanceAdjusted
from ledger.domain.payment import Charge
from projections.changes import Change

PROVIDER_ACCOUNT: Account = "provider:stripe"

# The amount of a charge, refund or dispute is booked from its own events, so those kinds are not here.
_ENTRY_ACCOUNTS: dict[EntryKind, Account] = {"fee": "fees", "payout": "bank", "other": "other"}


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


def postings_of(change: Change) -> Sequence[Posting]:
    """A charge's postings are the difference that the event made to it, so a reversal needs no rule of its own."""
    before, after = change.before, change.after
    if after is None:
        return _outside_charges(change)
    if not after.amount_captured and not (before and before.amount_captured):
        return ()
    if (before is None or not before.amount_captured) and not (after.refunds or after.disputes):
        return (Posting("sales", after.amount_captured, after.currency),)
    moved = zip(_held(after), _held(before), strict=True)
    return [Posting(account, now - then, after.currency) for (account, now), (_, then) in moved if now != then]


def _held(charge: Charge | None) -> tuple[tuple[Account, int], ...]:
    """What the charge has added to our balance at the provider, by the account that it came from."""
    if charge is None:
        return ("sales", 0), ("refunds", 0), ("disputes", 0)
    return (
        ("sales", charge.amount_captured),
        ("refunds", -charge.amount_refunded),
        ("disputes", -charge.amount_disputed),
    )


def _outside_charges(change: Change) -> Sequence[Posting]:
    event = change.event
    if isinstance(event, OpeningBalanceAdjusted):
        return (Posting("opening", event.amount, event.currency),)
    if not isinstance(event, BalanceEntryRecorded):
        return ()
    found = []
    if account := _ENTRY_ACCOUNTS.get(event.kind):
        found.append(Posting(account, event.amount, event.currency))
    elif event.original_currency:
        found.append(Posting("conversions", -(event.original_amount or 0), event.original_currency))
        found.append(Posting("conversions", event.amount, event.currency))
    found.append(Posting("fees", -event.fee, event.currency))
    return [posting for posting in found if posting.inflow]
