"""Reading the charges that the rules need to see, and no others."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Executable, any_, func, select, true, tuple_

from ledger.store.postgres import NAMES, as_json
from ledger.store.tables import events
from projections.charges.table import charges
from projections.duplicates.purchases import HORIZON_SECONDS, IS_MARKED, purchases
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, Candidate
from projections.reader import Snapshot

_c, _p = charges.c, purchases.c
_CAPTURED = (
    select(
        _c.id,
        func.coalesce(_c.provider_charge_id, _c.id),
        _c.created_at,
        _p.amount,
        _c.currency,
        _c.amount_left,
        _p.person,
        _c.reference,
        _c.description,
        _c.customer,
        _c.provider_customer,
        _c.payer,
        _c.stream,
        _c.dismissed,
    )
    .join_from(purchases, charges, _c.id == _p.id)
    .where(_c.amount_captured > 0)
)
_CANDIDATES = _CAPTURED.where(_c.amount_left > 0)


async def last_change(snapshot: Snapshot, window_seconds: int) -> bytes | None:
    """The hash of the last event that could change the groups. A position could be reused after a restore."""
    marked = select(func.max(_p.position)).where(IS_MARKED).scalar_subquery()
    position = marked if window_seconds <= HORIZON_SECONDS else snapshot.position
    found: bytes | None = await snapshot.connection.scalar(select(events.c.hash).where(events.c.position == position))
    return found


async def all_candidates(snapshot: Snapshot, window_seconds: int) -> list[Candidate]:
    if window_seconds <= HORIZON_SECONDS:
        return await _read(snapshot, _CANDIDATES.where(_p.gap_seconds <= window_seconds))
    alike: dict[str, Any] = {"partition_by": (_p.person, _p.amount, _p.currency), "order_by": _p.created_at}
    gap = func.least(
        _p.created_at - func.lag(_p.created_at).over(**alike), func.lead(_p.created_at).over(**alike) - _p.created_at
    )
    gaps = select(_p.id, _p.person, _p.shared_stream, gap.label("gap")).subquery()
    is_close = gaps.c.person.is_not(None) & (gaps.c.gap <= timedelta(seconds=window_seconds))
    wanted = select(gaps.c.id).where(is_close | gaps.c.shared_stream.is_not(None))
    return await _read(snapshot, _CANDIDATES.where(_p.id.in_(wanted)))


async def candidates_around(snapshot: Snapshot, charge_id: str, window_seconds: int) -> list[Candidate]:
    """The charge, and all that can be reached from it by a reference, or a person and amount. Returned ones too."""
    close = _p.gap_seconds <= window_seconds if window_seconds <= HORIZON_SECONDS else true()
    found: dict[str, Candidate] = {}
    news = await _read(snapshot, _CAPTURED.where(_p.id == charge_id, close))
    while news:
        found |= {charge.id: charge for charge in news}
        reached = await _sharing_a_reference(snapshot, news) + await _of_the_same_people(snapshot, news, close)
        news = [charge for charge in reached if charge.id not in found]
    return list(found.values())


async def recent_candidates(snapshot: Snapshot, start: datetime, end: datetime, most: int) -> list[Candidate]:
    """The newest `most` of the period, with the older charges of their references."""
    recent = _CANDIDATES.where(_p.gap_seconds <= DEFAULT_WINDOW_SECONDS, _p.created_at.between(start, end))
    newest = await _read(snapshot, recent.order_by(_p.created_at.desc()).limit(most))
    return list({charge.id: charge for charge in newest + await _sharing_a_reference(snapshot, newest)}.values())


async def _sharing_a_reference(snapshot: Snapshot, some: Collection[Candidate]) -> list[Candidate]:
    if not some:
        return []
    streams = as_json(list({charge.stream for charge in some}))
    return await _read(snapshot, _CAPTURED.where(_p.shared_stream == any_(NAMES)).params(names=streams))


async def _of_the_same_people(
    snapshot: Snapshot, some: Collection[Candidate], close: ColumnElement[bool]
) -> list[Candidate]:
    given = purchases.alias()
    ids = {(charge.person, charge.amount): charge.id for charge in some if charge.person}.values()
    keys = select(given.c.person, given.c.amount).where(given.c.id == any_(NAMES))
    query = _CAPTURED.where(tuple_(_p.person, _p.amount).in_(keys), close)
    return await _read(snapshot, query.params(names=as_json(list(ids))))


async def _read(snapshot: Snapshot, query: Executable) -> list[Candidate]:
    return list(map(Candidate._make, await snapshot.rows(query)))
