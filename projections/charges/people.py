"""Which charges are one person's. Guests can share a customer id, so an id alone never says."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, exists, func, select

from ledger.domain.refusals import Code, Refusal
from ledger.store.database import AnyRow
from projections.charges.listing import of_customer
from projections.charges.table import charges
from projections.engine.reader import Snapshot, among

MAX_CHARGES = 5000

_c = charges.c


async def under_customer(snapshot: Snapshot, names: Collection[str]) -> Sequence[AnyRow]:
    """With those that name only the provider's customer, as imported ones do, if none of our others names it too."""
    other = charges.alias().c
    is_shared = exists().where(other.provider_customer == _c.provider_customer, other.customer.not_in(names))
    known_as = select(_c.provider_customer).where(_c.customer.in_(names), _c.provider_customer.is_not(None), ~is_shared)
    at_provider = [row.provider_customer for row in await snapshot.rows(known_as.distinct())]
    return await _rows(snapshot, of_customer(names) | among(_c.provider_customer, at_provider))


async def under_addresses(snapshot: Snapshot, tokens: Collection[str], names: Collection[str]) -> Sequence[AnyRow]:
    """`names` are the addresses as customer ids, which is how some shops know their guests."""
    return await _rows(snapshot, _c.payer.in_(tokens) | (_c.customer.in_(names) & _c.payer.is_(None)))


async def same_payments(snapshot: Snapshot, rows: Sequence[AnyRow]) -> Sequence[AnyRow]:
    """What these were merged with. Of two records of one payment, perhaps only one says whose it is."""
    payments = await snapshot.payments(row.stream for row in rows)
    found = (payments[row.stream].charge(row.id) for row in rows)
    twins = {twin for charge in found for twin in (charge.merged_into, charge.merged_from) if twin}
    return await _rows(snapshot, among(_c.id, twins))


def payers_of(rows: Sequence[AnyRow]) -> set[str]:
    """One name for each who may have paid: an address's token, erased or not, else a card, else the charge itself."""
    token_by_card = {row.card: row.payer for row in rows if row.card and row.payer}
    return {row.payer or token_by_card.get(row.card) or row.card or row.id for row in rows}


async def has_others(snapshot: Snapshot, rows: Sequence[AnyRow], column: str) -> bool:
    """Whether a charge that is not among these has the same value in that column as one of them."""
    values = {getattr(row, column) for row in rows} - {None}
    others = exists().where(among(_c[column], values), ~among(_c.id, (row.id for row in rows)))
    return bool(await snapshot.connection.scalar(select(others)))


async def _rows(snapshot: Snapshot, where: ColumnElement[bool]) -> Sequence[AnyRow]:
    card = func.coalesce(_c.fingerprint, _c.last4).label("card")
    query = select(_c.id, _c.stream, _c.created_at, _c.customer, _c.provider_customer, _c.payer, card).where(where)
    if len(rows := await snapshot.rows(query.limit(MAX_CHARGES + 1))) > MAX_CHARGES:
        detail = f"That names over {MAX_CHARGES:,} charges, which are taken to be many people's. Name one's address."
        raise Refusal(Code.SEVERAL_PEOPLE, detail)
    return rows
