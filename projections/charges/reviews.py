"""What is waiting for a person."""

from ledger.payments.views import ReviewView, review_view
from projections.charges.listing import page_of_rows
from projections.charges.table import charges
from projections.engine.reader import Page, Snapshot


async def list_reviews(snapshot: Snapshot, limit: int, cursor: str | None = None) -> Page[ReviewView]:
    """The limit counts charges, and a charge's open reviews stay on one page."""
    rows, next_cursor = await page_of_rows(snapshot, [charges.c.in_review], limit, cursor)
    payments = await snapshot.payments(row.stream for row in rows)
    found = (payments[row.stream].charge(row.id) for row in rows)
    data = [review_view(charge, review) for charge in found for review in charge.reviews if review.is_open]
    return Page[ReviewView](data=data, next_cursor=next_cursor, position=snapshot.position, stale=snapshot.stale)
