"""What bookkeepers have decided: opening balances, closed periods and the names of accounts."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from ledger.domain.events import books
from ledger.domain.events.base import Event
from ledger.domain.refusals import invalid

BOOKS_STREAM = "operations:books"

Account = books.Account
ACCOUNTS: tuple[Account, ...] = get_args(Account)

_MAX_NAME = 200
_XERO_CODE = re.compile(r"\S{1,10}")
_BEANCOUNT_NAME = re.compile(r"(Assets|Liabilities|Equity|Income|Expenses)(:[^\W_](?:[^\W_]|-)*)+")


class Close(NamedTuple):
    until: datetime
    position: int


@dataclass(slots=True)
class Bookkeeping:
    version: int = 0
    closes: list[Close] = field(default_factory=list)
    openings: dict[str, books.OpeningBalanceSet] = field(default_factory=dict)
    # By currency, then by the time that they are booked at.
    adjustments: dict[str, Counter[datetime]] = field(default_factory=lambda: defaultdict(Counter))
    names: dict[books.Package, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def closed_until(self) -> datetime | None:
        return max((close.until for close in self.closes), default=None)

    def closed_at(self, moment: datetime | None) -> int | None:
        """The position at which everything before this moment was closed, if it was."""
        return next((close.position for close in self.closes if moment and close.until >= moment), None)

    def take(self, event: Event, position: int) -> None:
        self.version += 1
        match event:
            case books.OpeningBalanceSet():
                self.openings[event.currency] = event
            case books.OpeningBalanceAdjusted():
                self.adjustments[event.currency][event.at] += event.amount
            case books.BooksClosed():
                self.closes.append(Close(event.until, position))
            case books.BooksReopened():
                self.closes = [Close(min(close.until, event.since), close.position) for close in self.closes]
            case books.AccountsNamed():
                self.names[event.package] |= event.names
            case _:
                raise TypeError(f"{event.stored_as[0]} does not belong in {BOOKS_STREAM}")


def set_opening(kept: Bookkeeping, opening: books.OpeningBalanceSet, moved_before: int) -> list[Event]:
    """Replaces the currency's opening balance. `moved_before` is what the books hold from before its time."""
    if kept.openings.get(opening.currency) == opening:
        return keep_opening(kept, opening, moved_before)
    return [opening, *_booked_at_the_opening(kept, opening, moved_before)]


def keep_opening(kept: Bookkeeping, opening: books.OpeningBalanceSet, moved_before: int) -> list[Event]:
    """The opening balance already holds whatever turns up from before its time, so that is offset.

    While that time is open, all is booked at the opening itself, and it keeps its own balance. Once it is closed, the
    offset is late, like what it offsets.
    """
    if not kept.closed_at(opening.at):
        return _booked_at_the_opening(kept, opening, moved_before)
    gap = opening.amount - moved_before - kept.adjustments[opening.currency].total()
    return [_adjusted(opening, gap, opening.at - timedelta(microseconds=1))] if gap else []


def check_names(field_name: str, package: books.Package | None, names: dict[str, str]) -> None:
    for account, name in names.items():
        if account not in ACCOUNTS:
            raise invalid(field_name, f"names an account that does not exist. There are: {', '.join(ACCOUNTS)}")
        if not name.strip() or len(name) > _MAX_NAME or not name.isprintable():
            raise invalid(field_name, f"the name for {account} must be 1 to {_MAX_NAME} printable characters")
        if package == "xero" and not _XERO_CODE.fullmatch(name):
            raise invalid(field_name, f"Xero wants the code of {account} alone, such as 200: at most 10 characters")
        if package == "beancount" and not _suits_beancount(name):
            raise invalid(field_name, f"the name for {account} must be a Beancount account, such as Income:Shop:Sales")


def _suits_beancount(name: str) -> bool:
    return bool(_BEANCOUNT_NAME.fullmatch(name)) and all(p[0].isupper() or p[0].isdecimal() for p in name.split(":"))


def _booked_at_the_opening(kept: Bookkeeping, opening: books.OpeningBalanceSet, moved_before: int) -> list[Event]:
    changes = Counter({opening.at: opening.amount - moved_before})
    changes.subtract(kept.adjustments[opening.currency])
    return [_adjusted(opening, amount, at) for at, amount in changes.items() if amount]


def _adjusted(opening: books.OpeningBalanceSet, amount: int, at: datetime) -> Event:
    return books.OpeningBalanceAdjusted(amount=amount, currency=opening.currency, at=at)
