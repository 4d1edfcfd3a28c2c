"""The captured charges that other code made."""

from datetime import datetime

from sqlalchemy import func, select, true

from projections.charges.table import charges
from projections.engine.reader import Snapshot

_c = charges.c


async def imported_between(snapshot: Snapshot, start: datetime | None, end: datetime | None) -> list[tuple[str, str]]:
    """Each one's stream, and the provider's id for the charge or else ours."""
    period = (_c.created_at >= start if start else true(), _c.created_at <= end if end else true())
    query = select(_c.stream, func.coalesce(_c.provider_charge_id, _c.id))
    return [
        (row[0], row[1]) for row in await snapshot.rows(query.where(~_c.made_here, _c.amount_captured > 0, *period))
    ]
