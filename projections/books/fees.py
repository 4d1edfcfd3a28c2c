"""What the provider has charged us for a payment. Only reconciling brings that into the log."""

from sqlalchemy import select

from ledger.domain.payment import Payment
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.books.tables import IS_FEE_OF_CHARGE, postings
from projections.engine.reader import PATIENCE_SECONDS, Reader, among


async def fee_events(reader: Reader, payment: Payment) -> list[Recorded]:
    """Those that posted a fee for one of its charges, as far as the reports have got."""
    named = among(postings.c.charge_id, (name for c in payment.charges for name in (c.id, c.merged_from) if name))
    query = select(events).where(events.c.position.in_(select(postings.c.position).where(IS_FEE_OF_CHARGE, named)))
    async with reader.snapshot(at_least=0, catch_up_seconds=PATIENCE_SECONDS) as snapshot:
        return [Recorded._make(row) for row in await snapshot.rows(query.order_by(events.c.position))]
