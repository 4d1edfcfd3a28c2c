"""A trial balance kept in memory, straight from the postings that events make."""

from collections import Counter
from collections.abc import Iterable

from ledger.books.postings import postings_of
from projections.books.report import Balances, BalanceView
from projections.engine.changes import Change


class TrialBalance:
    def __init__(self) -> None:
        self._debits: Counter[tuple[str, str]] = Counter()
        self._credits: Counter[tuple[str, str]] = Counter()
        self._position = 0

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            for posting in postings_of(change.event, change.before, change.after):
                self._debits[posting.currency, posting.debit] += posting.amount
                self._credits[posting.currency, posting.credit] += posting.amount
            self._position = change.recorded.position

    def balances(self) -> Balances:
        data = []
        for currency, account in sorted(self._debits.keys() | self._credits.keys()):
            debits, credits = self._debits[currency, account], self._credits[currency, account]
            data.append(
                BalanceView(
                    account=account, currency=currency, debits=debits, credits=credits, balance=debits - credits
                )
            )
        return Balances(data=data, position=self._position)
