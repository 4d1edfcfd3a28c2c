"""The trial balance."""

from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import Field, computed_field

from ledger.books.postings import PROVIDER_ACCOUNT
from ledger.service.views import View
from projections.books.periods import Period
from projections.books.window import find_window
from projections.engine.reader import Page, Snapshot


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
    closed: bool = Field(False, description="True if they are those of a closed period's end, and so final.")

    @computed_field(description="For each currency. Debits equal credits.")  # type: ignore[prop-decorator]
    @property
    def totals(self) -> list[BalanceTotal]:
        totals = {row.currency: BalanceTotal(currency=row.currency, debits=0, credits=0) for row in self.data}
        for row in self.data:
            totals[row.currency].debits += row.debits
            totals[row.currency].credits += row.credits
        return list(totals.values())


async def read_balances(snapshot: Snapshot, cut: int | None = None, end: datetime | None = None) -> Balances:
    """With `end`, of the money that moved before then, as the statement has it. The snapshot must reach the cut."""
    window = await find_window(snapshot, Period(None, end, ZoneInfo("UTC")), cut)
    sides: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
    for found in await window.sums(snapshot, None):
        sides[found.currency, found.account] = [found.outflows, found.inflows]
        sides[found.currency, PROVIDER_ACCOUNT][0] += found.inflows
        sides[found.currency, PROVIDER_ACCOUNT][1] += found.outflows
    data = [
        BalanceView(account=account, currency=currency, debits=debits, credits=credits, balance=debits - credits)
        for (currency, account), (debits, credits) in sorted(sides.items())
    ]
    return Balances(data=data, position=window.position, stale=window.stale, closed=window.closed)
