"""One row for each charge, holding what lists, searches and reports select by.

An order has no row of its own: the charge that decides it carries its state.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Table, Text, func, literal_column

from ledger.domain.orders import standing
from ledger.domain.parts import FEW
from ledger.domain.payment import Charge, Charges, Payment
from ledger.store.records import Recorded
from ledger.store.tables import Moment, Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata, replacing

charges = Table(
    "charges",
    metadata,
    Column("id", Name, primary_key=True),
    Column("created_at", Moment, nullable=False),
    # Of the reference's last event, since each changes `version`. Null if `long_orders` holds it.
    Column("position", BigInteger),
    Column("ordered_at", Moment),  # when the order's first charge was made
    Column("amount", BigInteger, nullable=False),
    Column("amount_captured", BigInteger, nullable=False),
    Column("amount_refunded", BigInteger, nullable=False),
    Column("amount_taken_back", BigInteger, nullable=False),
    Column("amount_left", BigInteger, nullable=False),
    # When the charge, or its oldest pending refund, began to wait. Null once nothing in it is pending.
    Column("pending_since", Moment),
    Column("amount_pending", BigInteger),  # of the charge, or else of its pending refunds
    Column("in_doubt", Boolean, nullable=False),  # pending, with no word since a call went unanswered
    Column("in_review", Boolean, nullable=False),
    Column("dismissed", Boolean, nullable=False),
    Column("made_here", Boolean, nullable=False),
    Column("adopted", Boolean, nullable=False),
    Column("stream", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("order_state", Name),
    Column("currency", Name, nullable=False),
    Column("reference", Name),
    Column("provider_charge_id", Name),
    Column("customer", Name),
    Column("provider_customer", Name),
    Column("payer", Name),
    Column("last4", Name),
    Column("fingerprint", Name),
    Column("invoice", Name),
    Column("dismissed_in", Name),
    Column("dismissed_beside", Name),
    Column("description", Text),
    Column("flags", Text),  # the names of those that were on, with spaces between
)
_c = charges.c
Index("charges_by_time", _c.created_at)
Index("charges_by_position", _c.position)
Index("charges_by_reference", _c.reference)
Index("orders_by_time", _c.ordered_at)
Index("orders_not_paid", _c.order_state, _c.ordered_at, postgresql_where=_c.order_state != "paid")
Index("charges_by_customer", _c.customer, _c.created_at, postgresql_where=_c.customer.is_not(None))
Index("charges_by_provider_customer", _c.provider_customer, postgresql_where=_c.provider_customer.is_not(None))
Index("charges_by_payer", _c.payer, postgresql_where=_c.payer.is_not(None))
Index("charges_by_amount", _c.currency, _c.amount, _c.created_at)
Index("charges_by_last4", _c.last4, _c.created_at, postgresql_where=_c.last4.is_not(None))
CAPTURED_IN_PART = (_c.amount_captured > literal_column("0")) & (_c.amount_captured != _c.amount)
Index("charges_captured_in_part", _c.amount_captured, _c.currency, _c.created_at, postgresql_where=CAPTURED_IN_PART)
# Backwards, so that one index finds a reference in any letter case, and by the number that it ends in.
REFERENCE_BACKWARDS = func.reverse(func.lower(_c.reference), type_=Name)
Index("charges_by_reference_backwards", REFERENCE_BACKWARDS, postgresql_where=_c.reference.is_not(None))
Index("charges_not_succeeded", _c.status, _c.created_at, postgresql_where=_c.status != "succeeded")
Index("charges_pending", _c.pending_since, postgresql_where=_c.pending_since.is_not(None))
Index("charges_dismissed", _c.created_at, _c.id, postgresql_where=_c.dismissed)
Index("charges_in_review", _c.created_at, postgresql_where=_c.in_review)

# An order with many charges has its position here, or each of its events would rewrite all their rows.
long_orders = Table(
    "long_orders", metadata, Column("stream", Name, primary_key=True), Column("position", BigInteger, nullable=False)
)


def _outdated(changes: Sequence[Change], payment: Payment, deciding: Charge | None) -> Iterable[Charge]:
    """The charges whose rows these changes to one payment may alter."""
    first = changes[0]
    if first.payment is None or len(first.payment.charges) - (first.before is None) <= FEW:
        return payment.charges
    earlier = first.payment.charges.put(first.before) if first.before else Charges(first.payment.charges[:-1])
    named = (deciding, standing(payment._replace(charges=earlier)).charge, *(change.after for change in changes))
    ids = {charge.id for charge in named if charge}
    return (c for c in payment.charges if c.id in ids or (c.is_open and not c.is_driven_elsewhere))


def _payment_rows(changes: Sequence[Change], payment: Payment) -> Iterator[dict[str, Any]]:
    latest, (state, deciding) = changes[-1].recorded, standing(payment)
    for charge in _outdated(changes, payment, deciding):
        row = _row(latest, charge)
        if len(payment.charges) > FEW:
            row["position"] = None
        if charge is deciding and charge.reference is not None:
            row |= {"order_state": state, "ordered_at": payment.charges[0].created_at}
        yield row


def _row(latest: Recorded, charge: Charge) -> dict[str, Any]:
    terms, card, status = charge.terms, charge.card, charge.status
    refunds = [refund for refund in charge.refunds if charge.refund_status(refund) == "pending"]
    waits = status == "pending" and not charge.is_driven_elsewhere  # what others drive is no backlog of ours
    pending = [charge] if waits else refunds
    since = pending[0].created_at if pending else None
    if waits and charge.phase in ("authorized", "requires_action"):
        since = latest.recorded_at  # the days that a hold or a customer took are no delay of ours
    return {
        "id": charge.id,
        "created_at": charge.created_at,
        "position": latest.position,
        "amount": terms.amount,
        "amount_captured": charge.amount_captured,
        "amount_refunded": charge.amount_refunded,
        "amount_taken_back": charge.amount_disputed + charge.amount_reversed,
        "amount_left": charge.amount_left,
        "pending_since": since,
        "amount_pending": terms.amount if waits else sum(refund.amount for refund in refunds) or None,
        "in_doubt": any(part.unanswered_calls and part.phase not in ("processing", "accepted") for part in pending),
        "in_review": any(review.is_open for review in charge.reviews),
        "dismissed": charge.dismissed,
        "dismissed_in": charge.dismissal and charge.dismissal.group_id,
        "dismissed_beside": charge.dismissal and charge.dismissal.beside,
        "made_here": not charge.is_imported,
        "adopted": charge.adopted,
        "invoice": terms.invoice,
        "stream": latest.stream,
        "status": status,
        "currency": charge.currency,
        "reference": charge.reference,
        "provider_charge_id": charge.provider_charge_id,
        "customer": terms.customer,
        "provider_customer": terms.provider_customer,
        "payer": terms.payer,
        "last4": card and card.last4,
        "fingerprint": card and card.fingerprint,
        "description": terms.description,
        "flags": " ".join(name for name, _ in charge.flags) or None,
    }


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    by_stream: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        by_stream[change.recorded.stream].append(change)
    rows: dict[Table, Rows] = {charges: [], long_orders: []}
    for stream, own in by_stream.items():
        if payment := own[-1].payment:
            rows[charges] += _payment_rows(own, payment)
            if len(payment.charges) > FEW:
                rows[long_orders].append({"stream": stream, "position": own[-1].recorded.position})
    return rows


PROJECTION = Projection(
    {
        charges: replacing(*(column.name for column in charges.columns if not column.primary_key)),
        long_orders: replacing("position"),
    },
    _rows,
)
