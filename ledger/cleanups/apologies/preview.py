"""An apology as it would be sent, to be read before a plan is applied."""

from ledger.cleanups.apologies.settings import LetterStyle
from ledger.cleanups.apologies.template import Line, Template, line_of
from ledger.cleanups.streams import load_cleanup
from ledger.cleanups.views import ApologyPreview
from ledger.payments.repository import PaymentRepository
from ledger.store.database import Database
from ledger.store.payers import addresses_of


async def preview_apology(
    log: PaymentRepository, database: Database, style: LetterStyle, cleanup_id: str
) -> ApologyPreview:
    """What the plan's first customer would be sent if all their refunds succeeded. An empty plan shows a sample."""
    items = list((await load_cleanup(log.store, cleanup_id)).items.values())
    emails = await addresses_of(database.run, (item.payer for item in items))
    payer = next((item.payer for item in items if item.payer in emails), None)
    theirs = [item for item in items if item.payer == payer] if payer else items[:1]
    payments = await log.load_many(item.duplicate.stream for item in theirs)
    lines = [line_of(item, item.amount, payments) for item in theirs]
    sample = Line(4999, "USD", log.now(), "c-42", "order-1001", "A sample", "4242")
    subject, body = Template(style).fill(lines or [sample])
    return ApologyPreview(to=emails.get(payer or ""), subject=subject, body=body)
