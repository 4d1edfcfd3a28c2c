"""The charges that a customer could take for a second copy of this one on a bank statement."""

from datetime import timedelta

from sqlalchemy import false, or_, select, union, union_all

from ledger.domain.payment import Charge
from projections.charges.table import charges
from projections.engine.reader import Snapshot

_WITHIN = timedelta(days=7)
_EACH_WAY = 5
_MOST_ON_A_CARD = 100  # each way: a test card may be on every charge


async def neighbours_of(snapshot: Snapshot, charge: Charge) -> dict[str, str]:
    """The same payer's nearest: paid for the same amount, or not paid, for any. Their ids, with their streams."""
    c, terms, card, made = charges.c, charge.terms, charge.card, charge.created_at
    names = ((c.customer, terms.customer), (c.provider_customer, terms.provider_customer), (c.payer, terms.payer))
    around = select(c.id, c.stream, c.created_at, c.status, c.amount, c.amount_captured).where(
        c.created_at.between(made - _WITHIN, made + _WITHIN), c.currency == charge.currency, c.id != charge.id
    )
    theirs = [around.where(or_(false(), *(held == name for held, name in names if name)))]
    if card and card.fingerprint:  # the last four digits have the index
        on_card = around.where(c.fingerprint == card.fingerprint, c.last4 == card.last4).limit(_MOST_ON_A_CARD)
        theirs.append(on_card.where(c.created_at <= made).order_by(c.created_at.desc()))
        theirs.append(on_card.where(c.created_at > made).order_by(c.created_at))
    n = union(*theirs).cte("near").c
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
