"""The charges that a customer could take for a second copy of this one on a bank statement."""

from datetime import timedelta

from sqlalchemy import or_, select, union_all

from ledger.domain.payment import Charge
from projections.charges.table import charges
from projections.reader import Snapshot

_WITHIN = timedelta(days=7)
_EACH_WAY = 5


async def neighbours_of(snapshot: Snapshot, charge: Charge) -> dict[str, str]:
    """The same payer's nearest: paid for the same amount, or not paid, for any. Their ids, with their streams."""
    c, terms, card, made = charges.c, charge.terms, charge.card, charge.created_at
    names = ((c.customer, terms.customer), (c.provider_customer, terms.provider_customer), (c.payer, terms.payer))
    payer = [held == name for held, name in names if name]
    if card and card.fingerprint:  # the last four digits have the index
        payer.append((c.fingerprint == card.fingerprint) & (c.last4 == card.last4))
    if not payer:
        return {}
    near = select(c.id, c.stream, c.created_at, c.status, c.amount, c.amount_captured).where(
        or_(*payer), c.created_at.between(made - _WITHIN, made + _WITHIN), c.currency == charge.currency
    )
    n = near.where(c.id != charge.id).cte("near").prefix_with("MATERIALIZED").c
    amounts = {terms.amount, charge.amount_captured or terms.amount}
    is_dead = n.status.in_(("failed", "canceled"))
    # Each kind has its own places, so that a run of declines cannot hide a payment that is still open.
    kinds = (
        (n.amount_captured > 0) & (n.amount.in_(amounts) | n.amount_captured.in_(amounts)),
        (n.amount_captured == 0) & ~is_dead,
        is_dead,
    )
    sides = ((n.created_at <= made, n.created_at.desc()), (n.created_at > made, n.created_at.asc()))
    nearest = (
        select(n.id, n.stream).where(kind, side).order_by(order).limit(_EACH_WAY)
        for kind in kinds
        for side, order in sides
    )
    return {row.id: row.stream for row in await snapshot.rows(union_all(*nearest))}
