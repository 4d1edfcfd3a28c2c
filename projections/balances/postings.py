"""The postings that an event makes. Each debits and credits the same amount, so they sum to zero."""

from collections.abc import Iterator
from typing import NamedTuple

from ledger.domain.payment import Charge
from projections.changes import Change

PROVIDER_ACCOUNT = "provider:stripe"


class Posting(NamedTuple):
    debit: str
    credit: str
    amount: int
    currency: str


def postings_of(change: Change) -> Iterator[Posting]:
    """A charge's postings are the difference that the event made to it, so a reversal needs no rule of its own."""
    if change.after is None:
        return
    for (account, after), (_, before) in zip(_held(change.after), _held(change.before), strict=True):
        if after > before:
            yield Posting(PROVIDER_ACCOUNT, account, after - before, change.after.currency)
        elif after < before:
            yield Posting(account, PROVIDER_ACCOUNT, before - after, change.after.currency)


def _held(charge: Charge | None) -> tuple[tuple[str, int], ...]:
    """What the charge has added to our balance at the provider, by the account that it came from."""
    if charge is None:
        return ("sales", 0), ("refunds", 0), ("disputes", 0)
    return (
        ("sales", charge.amount_captured),
        ("refunds", -charge.amount_refunded),
        ("disputes", -charge.amount_disputed),
    )
