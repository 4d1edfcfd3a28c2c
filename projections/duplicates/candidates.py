"""Reading the charges that the rules need to see, and no others. Those that have gone back are still evidence."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Column, ColumnElement, Executable, Select, any_, case, func, select, true, tuple_, union

from ledger.store.tables import events
from projections.charges.table import charges
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, THIS_LEDGER, Candidate
from projections.duplicates.purchases import HORIZON_SECONDS, IS_MARKED, PAYER_NAMES, purchases
from projections.engine.reader import Snapshot, among

# The provider's clock may be a little ahead of ours.
CLOCKS_DIFFER = timedelta(minutes=1)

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
        _c.fingerprint,
        _c.invoice,
        case((_c.made_here, THIS_LEDGER)),
        _c.stream,
        _c.dismissed,
        _c.dismissed_beside,
        _c.adopted,
    )
    .join_from(purchases, charges, _c.id == _p.id)
    .where(_c.amount_captured > 0)
)


async def last_change(snapshot: Snapshot, window_seconds: int) -> bytes | None:
    """The hash of the last event that could change the groups. A position could be reused after a restore."""
    marked = select(func.max(_p.position)).where(IS_MARKED).scalar_subquery()
    position = marked if window_seconds <= HORIZON_SECONDS else snapshot.position
    found: bytes | None = await snapshot.connection.scalar(select(events.c.hash).where(events.c.position == position))
    return found


async def all_candidates(snapshot: Snapshot, window_seconds: int) -> list[Candidate]:
    if window_seconds <= HORIZON_SECONDS:
        return await _read(snapshot, _CAPTURED.where(_p.gap_seconds <= window_seconds))
    wanted = [_close_by(name, timedelta(seconds=window_seconds)) for name in PAYER_NAMES]
    shared = select(_p.id).where(_p.shared_stream.is_not(None))
    return await _read(snapshot, _CAPTURED.where(_p.id == any_(func.array(union(shared, *wanted).scalar_subquery()))))


def _close_by(name: Column[str], window: timedelta) -> Select[str]:
    """Those with another of this payer and amount within the window. It walks one index in order, and sorts nothing."""
    previous = func.lag(_p.created_at).over(partition_by=(name, _p.amount), order_by=_p.created_at)
    steps = select(name, _p.amount, _p.created_at, previous.label("previous")).where(name.is_not(None)).subquery()
    given, pair = purchases.alias().c, steps.c
    both = select(given.id).where(given[name.name] == pair[name.name], given.amount == pair.amount)
    # The offset keeps it a look-up for each pair. The planner expects far more pairs, and would read every row again.
    ends = both.where(given.created_at.between(pair.previous, pair.created_at)).offset(0).lateral()
    return select(ends.c.id).select_from(steps.join(ends, true())).where(pair.created_at - pair.previous <= window)


async def count_captured(snapshot: Snapshot) -> int:
    return await snapshot.connection.scalar(select(func.count()).where(_c.amount_captured > 0)) or 0


async def candidates_around(snapshot: Snapshot, charge_ids: Collection[str], window_seconds: int) -> list[Candidate]:
    """These charges, and all that can be reached from them by a reference, or a payer and amount."""
    close = _p.gap_seconds <= window_seconds if window_seconds <= HORIZON_SECONDS else true()
    found: dict[str, Candidate] = {}
    asked: set[object] = set()
    news = await _read(snapshot, _CAPTURED.where(among(_p.id, charge_ids), close))
    while news:
        found |= {charge.id: charge for charge in news}
        reached = await _sharing_a_reference(snapshot, [charge for charge in news if charge.stream not in asked])
        asked.update(charge.stream for charge in news)
        for name in PAYER_NAMES:
            keys = {(name.name, getattr(c, name.name), c.amount): c.id for c in news if getattr(c, name.name)}
            reached += await _of_the_same_payers(snapshot, name, [keys[key] for key in keys.keys() - asked], close)
            asked.update(keys)
        news = [charge for charge in reached if charge.id not in found]
    return list(found.values())


async def recent_candidates(snapshot: Snapshot, start: datetime, end: datetime, most: int) -> list[Candidate]:
    """The newest `most` of the period, with the older charges of their references."""
    newest = await _read(snapshot, _newest_first(start, end).limit(most))
    return list({charge.id: charge for charge in newest + await _sharing_a_reference(snapshot, newest)}.values())


async def weighed_from(snapshot: Snapshot, start: datetime, end: datetime, most: int) -> datetime | None:
    """How far back `recent_candidates` reaches. None if it has the whole period."""
    times = _newest_first(start, end).with_only_columns(_p.created_at)
    found: datetime | None = await snapshot.connection.scalar(times.offset(most).limit(1))
    return found


async def count_captured_between(snapshot: Snapshot, start: datetime, end: datetime) -> int:
    query = select(func.count()).where(_c.created_at.between(start, end), _c.amount_captured > 0)
    return await snapshot.connection.scalar(query) or 0


async def start_of_last_charges(snapshot: Snapshot, end: datetime, number: int) -> datetime | None:
    """When the last `number` charges before `end` began. None if there was none."""
    last = select(_c.created_at).where(_c.created_at < end).order_by(_c.created_at.desc()).limit(number).subquery()
    found: datetime | None = await snapshot.connection.scalar(select(func.min(last.c.created_at)))
    return found


async def count_being_refunded(snapshot: Snapshot, start: datetime | None, end: datetime | None) -> int:
    """The charges that the report no longer lists on the strength of a refund that is pending or in review."""
    is_unsettled = _c.pending_since.is_not(None) | _c.in_review
    query = _CAPTURED.with_only_columns(func.count()).where(IS_MARKED, is_unsettled, _c.amount_left <= 0)
    period = (_c.created_at >= start if start else true(), _c.created_at < end if end else true())
    return await snapshot.connection.scalar(query.where(*period)) or 0


def _newest_first(start: datetime, end: datetime) -> Select[*tuple[Any, ...]]:
    marked = _CAPTURED.where(_p.gap_seconds <= DEFAULT_WINDOW_SECONDS, _p.created_at.between(start, end))
    return marked.order_by(_p.created_at.desc())


async def _sharing_a_reference(snapshot: Snapshot, some: Collection[Candidate]) -> list[Candidate]:
    if not some:
        return []
    return await _read(snapshot, _CAPTURED.where(among(_p.shared_stream, {charge.stream for charge in some})))


async def _of_the_same_payers(
    snapshot: Snapshot, name: Column[str], charge_ids: list[str], close: ColumnElement[bool]
) -> list[Candidate]:
    if not charge_ids:
        return []
    given = purchases.alias()
    keys = select(given.c[name.name], given.c.amount).where(among(given.c.id, charge_ids))
    return await _read(snapshot, _CAPTURED.where(tuple_(name, _p.amount).in_(keys), close))


async def _read(snapshot: Snapshot, query: Executable) -> list[Candidate]:
    return list(map(Candidate._make, await snapshot.rows(query)))
