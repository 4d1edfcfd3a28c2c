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

MOST_ADDRESSES = 100


class CustomerBalance(View):
    currency: str
    charged: int
    refunded: int
    taken_back: int = Field(description="By banks, in disputes and reversals.")
    net: int = Field(description="What was charged, less what was refunded or taken back.")


class CustomerView(Report):
    id: str
    email: str | None = Field(description="The latest.")
    emails: list[str] = Field(description="Each that was used, latest first. Guests who share an id give several.")
    has_more_emails: bool = Field(description=f"Only the latest {MOST_ADDRESSES} are looked at.")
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
    latest_first = payers.group_by(charges.c.payer).order_by(func.max(charges.c.created_at).desc())
    tokens = [row.payer for row in await snapshot.rows(latest_first.limit(MOST_ADDRESSES + 1))]
    addresses = await addresses_of(snapshot.rows, tokens[:MOST_ADDRESSES])
    return CustomerView(
        id=customer,
        email=addresses.get(tokens[0]) if tokens else None,
        emails=[addresses[token] for token in tokens if token in addresses],
        has_more_emails=len(tokens) > MOST_ADDRESSES,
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
