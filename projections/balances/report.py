"""The trial balance."""

from sqlalchemy import select

from ledger.service.views import View
from projections.balances.tables import balances
from projections.reader import Page, Snapshot


class BalanceView(View):
    account: str
    currency: str
    debits: int
    credits: int
    balance: int


async def read_balances(snapshot: Snapshot) -> Page[BalanceView]:
    rows = await snapshot.rows(select(balances).order_by(balances.c.currency, balances.c.account))
    data = [BalanceView(**row._asdict(), balance=row.debits - row.credits) for row in rows]
    return Page[BalanceView](data=data, position=snapshot.position, stale=snapshot.stale)
