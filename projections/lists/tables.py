"""One row for each refund and each dispute. One that turns out to be none keeps its row, so that copies can drop it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Table
from sqlalchemy.dialects.postgresql import Insert

from ledger.domain.payment import Charge, Dispute, Refund
from ledger.store.records import Recorded
from ledger.store.tables import Moment, Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata


def _table(name: str, *own: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        Column("id", Name, primary_key=True),
        Column("created_at", Moment, nullable=False),
        Column("position", BigInteger, nullable=False),  # of the last event that changed it
        Column("amount", BigInteger, nullable=False),
        Column("removed", Boolean, nullable=False),
        Column("currency", Name, nullable=False),
        Column("status", Name, nullable=False),
        Column("charge_id", Name, nullable=False),
        Column("stream", Name, nullable=False),
        Column("reference", Name),  # the order's
        *own,
        Index(f"{name}_by_time", "created_at"),
        Index(f"{name}_by_position", "position"),
    )


refunds = _table("refunds", Column("actor", Name))
disputes = _table("disputes")


def _row(recorded: Recorded, charge: Charge, part: Refund | Dispute, removed: bool) -> dict[str, Any]:
    own = {"status": part.status} if isinstance(part, Dispute) else {"status": charge.refund_status(part)}
    return own | {
        "id": part.id,
        "created_at": part.created_at,
        "position": recorded.position,
        "amount": part.amount,
        "removed": removed,
        "currency": charge.currency,
        "charge_id": charge.id,
        "stream": recorded.stream,
        "reference": charge.reference,
        "actor": part.actor if isinstance(part, Refund) else None,
    }


def _parts(charge: Charge) -> dict[str, Refund | Dispute]:
    return {refund.id: refund for refund in charge.refunds} | {dispute.id: dispute for dispute in charge.disputes}


def _news(change: Change) -> Iterator[tuple[Charge, Refund | Dispute, bool]]:
    """Each refund or dispute that the event changed, with its charge, and whether it was removed from that."""
    _, _, before, after, payment = change
    if not (before and after and payment and (before.refunds or before.disputes or after.refunds or after.disputes)):
        return
    yield from ((after, refund, False) for refund in after.refunds_changed_from(before))
    known, kept = {dispute.id: dispute for dispute in before.disputes}, {dispute.id for dispute in after.disputes}
    yield from ((after, dispute, False) for dispute in after.disputes if dispute is not known.get(dispute.id))
    gone: list[Refund | Dispute] = [dispute for dispute in before.disputes if dispute.id not in kept]
    gone += (refund for refund in before.refunds.changed_since(after.refunds) if not after.refunds.get(refund.id))
    for part in gone:
        yield before, part, True
        # Two records of one payment may both have held it.
        if holder := payment.find(part.id):
            yield holder, _parts(holder)[part.id], False


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    rows: dict[Table, dict[str, dict[str, Any]]] = {refunds: {}, disputes: {}}
    for change in changes:
        for charge, part, removed in _news(change):
            latest = rows[refunds if isinstance(part, Refund) else disputes]
            if not removed or part.id not in latest or latest[part.id]["charge_id"] == charge.id:
                latest[part.id] = _row(change.recorded, charge, part, removed)
    return {table: list(latest.values()) for table, latest in rows.items()}


def _replacing_unless_moved(insert: Insert) -> Insert:
    """In a merge, the charge that stays may take a refund or dispute before the other gives it up."""
    table, new = insert.table, insert.excluded
    return insert.on_conflict_do_update(
        index_elements=table.primary_key,
        set_={column.name: new[column.name] for column in table.columns if not column.primary_key},
        where=~new.removed | (table.c.charge_id == new.charge_id),
    )


PROJECTION = Projection(dict.fromkeys((refunds, disputes), _replacing_unless_moved), _rows)
