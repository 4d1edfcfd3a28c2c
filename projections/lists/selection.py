"""Which rows of a list are wanted, and in what order."""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Generic, Literal

from sqlalchemy import ColumnElement, and_, case, false, or_, select, true

from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.store.chain import FIRST_PREVIOUS_HASH, HEX_HASH
from ledger.store.tables import events, stream_ids
from projections.charges.listing import known_currencies, of_customer
from projections.charges.names import as_stored
from projections.charges.search import Term
from projections.charges.table import charges
from projections.engine.cuts import BISECT
from projections.engine.paging import Query, SortKeys
from projections.engine.reader import Snapshot
from projections.lists.kinds import Condition, ListKind, Shown

TimeField = Literal["created_at", "updated_at"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ListFilter:
    status: str | None = None
    prefix: str | None = None
    customer: str | None = None
    currency: str | None = None
    min_amount: int | None = None
    max_amount: int | None = None
    start: datetime | None = None
    end: datetime | None = None
    by: TimeField = "created_at"
    changed_since: int | None = None
    after_hash: str | None = None
    q: str | None = None  # of charges
    reference: str | None = None  # the order's
    charge: str | None = None  # of refunds and disputes
    actor: str | None = None  # of refunds

    @property
    def goes_by_change(self) -> bool:
        return self.by == "updated_at" or self.changed_since is not None


@dataclass(frozen=True, slots=True)
class Selection(Generic[Shown]):
    """A row must meet all of `where`, one of any `any_of`, and have last changed in `positions` if that is given."""

    kind: ListKind[Shown]
    wanted: ListFilter
    where: Sequence[Condition]
    any_of: Sequence[Condition]
    terms: Sequence[Term]
    positions: range | None

    @property
    def order(self) -> SortKeys:
        """Nothing moves towards the start of any of these, so whoever reads on by cursor misses nothing."""
        c, key = self.kind.table.c, self.kind.key.label("key")
        if self.positions is not None:
            return case(*((holds_it, column) for column, holds_it in self.kind.positions)).label("position"), key
        return (c.reference if self.wanted.prefix else self.kind.created_at), key

    @property
    def ways(self) -> list[tuple[SortKeys, Condition]]:
        """The parts of the list, each with `order` as an index can serve it."""
        parts: list[tuple[SortKeys, Condition]] = [(self.order, true())]
        if (span := self.positions) is not None:
            parts = [
                ((column.label("position"), self.order[1]), holds_it & (column >= span.start) & (column < span.stop))
                for column, holds_it in self.kind.positions
            ]
        return [(order, part & way) for order, part in parts for way in self.any_of or [true()]]

    @property
    def descending(self) -> bool:
        return not (self.wanted.goes_by_change or self.wanted.prefix)

    @property
    def is_removed(self) -> Condition:
        return self.kind.table.c.get("removed", false())

    @property
    def condition(self) -> Condition:
        return and_(*self.where, or_(*(way for _, way in self.ways)))

    def columns(self, *more: ColumnElement[Any]) -> Query:
        """What finds an object in its stream."""
        charge_id, removed = self.kind.charge_id.label("charge_id"), self.is_removed.label("removed")
        return select(*more, self.kind.table.c.stream, charge_id, removed)


async def select_rows(
    snapshot: Snapshot, kind: ListKind[Shown], wanted: ListFilter, terms: Sequence[Term] = ()
) -> Selection[Shown]:
    """`terms` are what `wanted.q` was read as."""
    _check(kind, wanted)
    where = [kind.rows]
    where += [condition async for condition in _by_name(snapshot, kind, wanted)]
    where += [condition async for condition in _by_money(snapshot, kind, wanted)]
    if wanted.by == "created_at":
        where += [] if wanted.start is None else [kind.created_at >= wanted.start]
        where += [] if wanted.end is None else [kind.created_at < wanted.end]
    if wanted.status is not None:
        where.append(kind.status == wanted.status)
    # The term that can be read in most ways is the one that no single index could serve.
    widest = max(terms, key=lambda term: len(term.ways), default=None)
    where += [term.condition for term in terms if term is not widest or not term.ways]
    positions = await _positions(snapshot, wanted) if wanted.goes_by_change else None
    selection = Selection(kind, wanted, where, widest.ways if widest else (), terms, positions)
    if wanted.changed_since is None:
        return replace(selection, where=[*where, ~selection.is_removed])
    await require_same_log(snapshot, wanted.changed_since, wanted.after_hash)
    return selection


async def hash_at(snapshot: Snapshot, position: int) -> str | None:
    if position == 0:
        return FIRST_PREVIOUS_HASH.hex()
    digest = await snapshot.connection.scalar(select(events.c.hash).where(events.c.position == position))
    return digest.hex() if digest else None


async def require_same_log(snapshot: Snapshot, position: int, seen_hash: str | None) -> None:
    found = await hash_at(snapshot, position)
    if found is None or (seen_hash is not None and found != seen_hash.lower()):
        detail = "Another event, or none, now has that position, as after a restore. Drop your copy, and read from 0."
        raise Refusal(Code.LOG_DIVERGED, detail)


def _check(kind: ListKind[Any], wanted: ListFilter) -> None:
    if wanted.status not in (None, *kind.statuses):
        raise invalid(kind.status_name, f"must be one of: {', '.join(kind.statuses)}")
    if wanted.min_amount is not None and wanted.max_amount is not None and wanted.max_amount < wanted.min_amount:
        raise invalid("max_amount", "must not be less than min_amount")
    if wanted.start and wanted.end and wanted.end < wanted.start:
        raise invalid("to", "must not be before `from`")
    if wanted.after_hash is not None and not re.fullmatch(HEX_HASH, wanted.after_hash):
        raise invalid("after_hash", "must be a hash of 64 hexadecimal digits")
    if wanted.changed_since is None:
        if wanted.after_hash is not None:
            raise invalid("after_hash", "needs the `changed_since` that it belongs to")
        return
    plain = ("prefix", "customer", "currency", "min_amount", "max_amount", "q", "reference", "charge", "actor")
    given = {name: getattr(wanted, name) for name in plain}
    given |= {kind.status_name: wanted.status, "from": wanted.start, "to": wanted.end}
    lasting = set(kind.lasting) - ({"to"} if wanted.by == "updated_at" else set())
    for name, value in given.items():
        if value is not None and name not in lasting:
            why = f"{kind.name} can stop matching it, and you would never hear of that change"
            raise invalid(name, f"cannot be given with changed_since: {why}")


async def _by_name(snapshot: Snapshot, kind: ListKind[Any], wanted: ListFilter) -> AsyncIterator[Condition]:
    c = kind.table.c
    if wanted.prefix is not None:
        yield c.reference.startswith(wanted.prefix, autoescape=True)
    if wanted.reference is not None:
        payments = await snapshot.payments(map(ids.payment_stream, await as_stored(snapshot, wanted.reference)))
        yield kind.charge_id.in_([charge.id for payment in payments.values() for charge in payment.charges])
    if wanted.customer is not None:
        is_theirs = of_customer(await as_stored(snapshot, wanted.customer))
        yield is_theirs if kind.table is charges else kind.charge_id.in_(select(charges.c.id).where(is_theirs))
    if wanted.charge is not None:
        owners = await snapshot.rows(select(stream_ids.c.stream).where(stream_ids.c.id == wanted.charge))
        payments = await snapshot.payments(row.stream for row in owners if ids.is_payment_stream(row.stream))
        found = (payment.find(wanted.charge) for payment in payments.values())
        yield kind.charge_id.in_([charge.id for charge in found if charge])
    if wanted.actor is not None:
        yield c.actor == wanted.actor


async def _by_money(snapshot: Snapshot, kind: ListKind[Any], wanted: ListFilter) -> AsyncIterator[Condition]:
    currency, low, high = kind.table.c.currency, wanted.min_amount, wanted.max_amount
    if wanted.currency is not None:
        yield currency == wanted.currency
    if low is None and high is None:
        return
    if wanted.currency is None and kind.table is charges:
        yield currency.in_(await known_currencies(snapshot))  # the index on amounts begins with the currency
    yield or_(
        *(
            and_(holds_it, *([] if low is None else [amount >= low]), *([] if high is None else [amount <= high]))
            for amount, holds_it in kind.amounts
        )
    )


async def _positions(snapshot: Snapshot, wanted: ListFilter) -> range:
    """`updated_at` is when the row's position was recorded, so one index serves both."""

    async def last_before(moment: datetime) -> int:
        ((last, _),) = await snapshot.rows(BISECT, {"as_of": moment - timedelta(microseconds=1)})
        return int(last)

    after, until = min(wanted.changed_since or 0, snapshot.position), snapshot.position
    if wanted.by == "updated_at" and wanted.start is not None:
        after = max(after, await last_before(wanted.start))
    if wanted.by == "updated_at" and wanted.end is not None:
        until = await last_before(wanted.end)
    return range(after + 1, until + 1)
