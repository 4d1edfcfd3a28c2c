"""What differs between the four lists. A row only says which object; what is shown is folded from its stream."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar, get_args

from sqlalchemy import ColumnElement, Table, select, true

from ledger.domain.events.operations import Mode
from ledger.domain.observe.export_rows import DISPUTE_STAGES
from ledger.domain.orders import OrderState
from ledger.domain.payment import Charge, ChargeStatus, Payment, RefundStatus
from ledger.payments.views import charge_view, dispute_view, reference_view, refund_view
from ledger.service.views import View
from projections.charges.table import CAPTURED_IN_PART, charges, long_orders
from projections.lists.tables import disputes, refunds

Shown = TypeVar("Shown", bound=View, covariant=True)
Condition = ColumnElement[bool]


class Entry(NamedTuple):
    """One object of a list. An order's `charge` is the one that decides it."""

    key: str
    payment: Payment
    charge: Charge


@dataclass(frozen=True, kw_only=True, eq=False)
class ListKind(Generic[Shown]):
    name: str
    table: Table
    key: ColumnElement[str]
    charge_id: ColumnElement[str]
    created_at: ColumnElement[datetime]
    status: ColumnElement[str]
    statuses: Sequence[str]
    status_name: str = "status"
    # Each column that may hold the amount, with the rows for which it does.
    amounts: Sequence[tuple[ColumnElement[int], Condition]]
    # Likewise for the position of the last change.
    positions: Sequence[tuple[ColumnElement[int], Condition]]
    rows: Condition
    # The filters that an object, once it matches them, matches for ever.
    lasting: Collection[str]
    view: Callable[[Entry, Mode | None], Shown]


def _of_parts(table: Table, statuses: Sequence[str], view: Callable[[Entry, Mode | None], Shown]) -> ListKind[Shown]:
    c = table.c
    return ListKind(
        name=table.name,
        table=table,
        key=c.id,
        charge_id=c.charge_id,
        created_at=c.created_at,
        status=c.status,
        statuses=statuses,
        amounts=[(c.amount, true())],
        positions=[(c.position, true())],
        rows=true(),
        lasting={"currency"},  # the provider can correct an amount, and a merge moves one to another charge
        view=view,
    )


_c = charges.c
_OF_ITS_ORDER = select(long_orders.c.position).where(long_orders.c.stream == _c.stream).correlate(charges)
_POSITIONS: Sequence[tuple[ColumnElement[int], Condition]] = [
    (_c.position, _c.position.is_not(None)),
    (_OF_ITS_ORDER.scalar_subquery(), _c.position.is_(None)),
]

ORDERS = ListKind(
    name="orders",
    table=charges,
    key=_c.reference,
    charge_id=_c.id,
    created_at=_c.ordered_at,
    status=_c.order_state,
    statuses=get_args(OrderState),
    status_name="state",
    amounts=[(_c.amount_captured, CAPTURED_IN_PART), (_c.amount, ~CAPTURED_IN_PART)],
    positions=_POSITIONS,
    rows=_c.ordered_at.is_not(None),
    lasting={"prefix", "reference", "from", "to"},
    view=lambda entry, mode: reference_view(entry.payment, entry.key, mode),
)
CHARGES = ListKind(
    name="charges",
    table=charges,
    key=_c.id,
    charge_id=_c.id,
    created_at=_c.created_at,
    status=_c.status,
    statuses=get_args(ChargeStatus),
    amounts=[(_c.amount, true())],
    positions=_POSITIONS,
    rows=true(),
    lasting={"prefix", "reference", "from", "to"},  # a guarded charge's price and customer can change until it is paid
    view=lambda entry, mode: charge_view(entry.payment, entry.charge, mode),
)
REFUNDS = _of_parts(
    refunds, get_args(RefundStatus), lambda entry, _: refund_view(entry.charge, entry.charge.refund(entry.key))
)
DISPUTES = _of_parts(
    disputes, tuple(DISPUTE_STAGES), lambda entry, _: dispute_view(entry.charge, entry.charge.dispute(entry.key))
)
