"""The charges that a customer could take for a second copy of this one on a bank statement."""

from datetime import timedelta

from sqlalchemy import select, union_all

from ledger.domain.payment import Charge
from projections.charges.table import charges
from projections.reader import Snapshot

_WITHIN = timedelta(days=7)
_EACH_WAY = 5


async def neighbours_of(snapshot: Snapshot, charge: Charge) -> dict[str, str]:
    """The nearest by the same payer for the same amount, whatever became of them: their ids, with their streams."""
    c, terms = charges.c, charge.terms
    names = ((c.customer, terms.customer), (c.provider_customer, terms.provider_customer), (c.payer, terms.payer))
    payer = next((held == name for held, name in names if name), None)
    if payer is None:
        return {}
    alike = select(c.id, c.stream).where(
        payer, c.amount == terms.amount, c.currency == charge.currency, c.id != charge.id
    )
    made = charge.created_at
    before = alike.where(c.created_at.between(made - _WITHIN, made)).order_by(c.created_at.desc()).limit(_EACH_WAY)
    after = alike.where(c.created_at.between(made, made + _WITHIN)).order_by(c.created_at).limit(_EACH_WAY)
    return {row.id: row.stream for row in await snapshot.rows(union_all(before, after))}
