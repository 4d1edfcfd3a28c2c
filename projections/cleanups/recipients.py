"""Who may be told of a duplicate. Guests can share a customer id, so an id alone never says whose a charge is."""

from collections.abc import Sequence, Set

from sqlalchemy import func, select

from ledger.domain.values import Terms
from ledger.store.payers import addresses_of
from projections.charges.table import charges
from projections.engine.reader import Snapshot

_CUSTOMER_IDS = ("customer", "provider_customer")


async def recipients(snapshot: Snapshot, pairs: Sequence[tuple[Terms, Terms]]) -> list[str | None]:
    """For each duplicate and its kept charge, the payer token of an address that is still stored.

    It is the duplicate's own, or else the kept charge's, or else the only one that their customer has ever given.
    """
    nameless = [terms for pair in pairs if not (pair[0].payer or pair[1].payer) for terms in pair]
    only = {
        column: await _only_addresses(snapshot, column, {getattr(terms, column) for terms in nameless} - {None})
        for column in _CUSTOMER_IDS
    }

    def of_customer(duplicate: Terms, kept: Terms) -> str | None:
        found = {only[column].get(getattr(terms, column)) for column in _CUSTOMER_IDS for terms in (duplicate, kept)}
        found.discard(None)
        return found.pop() if len(found) == 1 else None

    tokens = [duplicate.payer or kept.payer or of_customer(duplicate, kept) for duplicate, kept in pairs]
    usable = await addresses_of(snapshot.rows, tokens)
    return [token if token in usable else None for token in tokens]


async def _only_addresses(snapshot: Snapshot, column: str, customers: Set[str]) -> dict[str, str]:
    """Erased addresses count, or erasing one guest would hand their charges to the next."""
    customer, payer = charges.c[column], charges.c.payer
    query = select(customer, func.min(payer)).where(customer.in_(customers)).group_by(customer)
    rows = await snapshot.rows(query.having(func.count(payer.distinct()) == 1))
    return {row[0]: row[1] for row in rows}
