"""How a bookkeeper's decisions look from outside."""

from datetime import datetime

from ledger.books.rules import Bookkeeping
from ledger.domain.events import books
from ledger.service.views import View


class OpeningView(View):
    amount: int
    currency: str
    at: datetime


class BooksView(View):
    closed_until: datetime | None
    opening_balances: list[OpeningView]
    account_names: dict[books.Package, dict[str, str]]


def books_view(kept: Bookkeeping) -> BooksView:
    return BooksView(
        closed_until=kept.closed_until,
        opening_balances=[OpeningView(**vars(kept.openings[currency])) for currency in sorted(kept.openings)],
        account_names=dict(kept.names),
    )
