"""What each customer has paid, summed from their rows in the charges table."""

from pydantic import Field
from sqlalchemy import func, select

from ledger.domain.refusals import not_found
from ledger.domain.text import is_storable
from ledger.service.views import View
from ledger.store.payers import addresses_of
from projections.charges.listing import of_customer
from projections.charges.names import as_stored
from projections.charges.table import charges
from projections.engine.reader import Report, Snapshot


class CustomerBalance(View):
    currency: str
    charged: int
    refunded: int
    taken_back: int = Field(description="By banks, in disputes and reversals.")
    net: int = Field(description="What was charged, less what was refunded or taken back.")


class CustomerView(Report):
    id: str
    email: str | None
    balances: list[CustomerBalance]


async def read_customer(snapshot: Snapshot, customer: str) -> CustomerView:
    is_theirs = of_customer(await as_stored(snapshot, customer) if is_storable(customer) else ())
    amounts = (charges.c.amount_captured, charges.c.amount_refunded, charges.c.amount_taken_back)
    sums = (
        select(charges.c.currency, *map(func.sum, amounts))
        .where(is_theirs)
        .group_by(charges.c.currency)
        .order_by(charges.c.currency)
    )
    rows = await snapshot.rows(sums)
    if not rows:
        raise not_found("customer")
    payers = select(charges.c.payer).where(is_theirs, charges.c.payer.is_not(None))
    latest = await snapshot.connection.scalar(payers.order_by(charges.c.created_at.desc()).limit(1))
    return CustomerView(
        id=customer,
        email=(await addresses_of(snapshot.rows, [latest])).get(latest or ""),
        balances=[
            CustomerBalance(
                currency=currency, charged=charged, refunded=refunded, taken_back=back, net=charged - refunded - back
            )
            for currency, charged, refunded, back in rows
            if charged
        ],
        position=snapshot.position,
        stale=snapshot.stale,
    )
