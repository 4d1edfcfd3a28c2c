"""The charges that a person judged to be no duplicates."""

from pydantic import Field

from ledger.payments.views import ChargeView, charge_view
from ledger.service.views import View
from projections.charges.listing import page_of_rows
from projections.charges.table import charges
from projections.engine.reader import Page, Snapshot


class DismissedCharge(View):
    group: str = Field(description="The id that the group had. It is what undoes the dismissal.")
    reason: str
    charge: ChargeView


async def list_dismissed(snapshot: Snapshot, limit: int, cursor: str | None = None) -> Page[DismissedCharge]:
    """Newest charge first."""
    rows, next_cursor = await page_of_rows(snapshot, [charges.c.dismissed], limit, cursor)
    payments = await snapshot.payments(row.stream for row in rows)
    found = ((payments[row.stream], payments[row.stream].charge(row.id)) for row in rows)
    return Page[DismissedCharge](
        data=[
            DismissedCharge(group=word.group_id, reason=word.reason, charge=charge_view(payment, charge, snapshot.mode))
            for payment, charge in found
            if (word := charge.dismissal)
        ],
        next_cursor=next_cursor,
        position=snapshot.position,
        stale=snapshot.stale,
    )
