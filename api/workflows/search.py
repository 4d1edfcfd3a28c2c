"""Searching for charges, in the ledger's own time zone."""

from api.wiring import Services
from ledger.payments.views import ChargeView
from projections.charges import listing
from projections.charges.search import Term, read_query
from projections.engine.reader import Page, Snapshot


async def find_charges(
    services: Services, snapshot: Snapshot, query: str, wanted: listing.ChargeFilter, limit: int, cursor: str | None
) -> tuple[Page[ChargeView], list[Term]]:
    """The charges, and how the query was read."""
    zone, log = services.settings.timezone, services.log
    today = log.now().astimezone(zone).date()
    terms = await read_query(snapshot, query, zone, today, log.email_digest) if query else []
    where = await listing.conditions(snapshot, wanted)
    return await listing.list_charges(snapshot, where, limit, cursor, terms), terms
