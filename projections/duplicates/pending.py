"""Orders that are not paid twice yet, but have a second payment on its way or on hold."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Boolean, Column, Index, Table

from ledger.domain.payment import Charge, Payment
from ledger.store.tables import Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata, replacing

# One row for each reference that has had more than one charge.
contested_orders = Table(
    "contested_orders", metadata, Column("stream", Name, primary_key=True), Column("is_open", Boolean, nullable=False)
)
Index("contested_orders_open", contested_orders.c.stream, postgresql_where=contested_orders.c.is_open)


def may_yet_pay(charge: Charge) -> bool:
    return charge.is_open and not charge.is_closing


def _is_open(payment: Payment) -> bool:
    live = [charge for charge in payment.charges if charge.pays or may_yet_pay(charge)]
    return len(live) > 1 and any(map(may_yet_pay, live))


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    latest = {c.payment.stream: c.payment for c in changes if c.payment and len(c.payment.charges) > 1}
    return {contested_orders: [{"stream": stream, "is_open": _is_open(payment)} for stream, payment in latest.items()]}


PROJECTION = Projection({contested_orders: replacing("is_open")}, _rows)
