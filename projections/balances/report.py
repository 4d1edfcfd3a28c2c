"""The trial balance."""

from collections import defaultdict

from pydantic import computed_field

from ledger.books.postings import PROVIDER_ACCOUNT
from ledger.service.views import View
from projections.balances.sums import sum_postings
from projections.reader import Page, Snapshot


class BalanceView(View):
    account: str
    currency: str
    debits: int
    credits: int
    balance: int


class BalanceTotal(View):
    currency: str
    debits: int
    credits: int


class Balances(Page[BalanceView]):
    @computed_field(description="For each currency. Debits equal credits.")  # type: ignore[prop-decorator]
    @property
    def totals(self) -> list[BalanceTotal]:
        totals = {row.currency: BalanceTotal(currency=row.currency, debits=0, credits=0) for row in self.data}
        for row in self.data:
            totals[row.currency].debits += row.debits
            totals[row.currency].credits += row.credits
        return list(totals.values())


async def read_balances(snapshot: Snapshot, cut: int | None = None) -> Balances:
    """The snapshot must have reached the cut."""
    position = snapshot.position if cut is None else cut
    sides: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
    for found in await sum_postings(snapshot, position):
        sides[found.currency, found.account] = [found.outflows, found.inflows]
        sides[found.currency, PROVIDER_ACCOUNT][0] += found.inflows
        sides[found.currency, PROVIDER_ACCOUNT][1] += found.outflows
    data = [
        BalanceView(account=account, currency=currency, debits=debits, credits=credits, balance=debits - credits)
        for (currency, account), (debits, credits) in sorted(sides.items())
    ]
    return Balances(data=data, position=position, stale=snapshot.stale and cut is None)
