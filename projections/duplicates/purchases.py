"""One row for each captured charge, marked if any other could be its duplicate.

The mark is only a sieve, and is never taken back. The rules then run on the few marked rows, not on the ledger.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter

from sqlalchemy import (
    BigInteger,
    Column,
    Float,
    Index,
    Select,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    column,
    func,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import JSON, Insert

from ledger.domain.payment import Charge
from ledger.store.postgres import NAMES, as_json
from ledger.store.tables import Moment, Name
from projections.duplicates.links import Links
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata, replacing

# A wider window than this has to read every row.
HORIZON_SECONDS = 3600

purchases = Table(
    "purchases",
    metadata,
    Column("id", Name, primary_key=True),
    Column("created_at", Moment, nullable=False),
    Column("amount", BigInteger, nullable=False),
    # Of the last event that changed what the rules see of this charge.
    Column("position", BigInteger, nullable=False),
    # The mark: how far off the nearest charge of this payer and amount is, or 0 if the reference has another.
    Column("gap_seconds", Float),
    Column("currency", Name, nullable=False),
    Column("person", Name),
    Column("payer", Name),
    Column("fingerprint", Name),
    Column("shared_stream", Name),
)
_p = purchases.c
IS_MARKED = _p.gap_seconds.is_not(None)
# Two charges have the same payer if they share any of these.
PAYER_NAMES = (_p.person, _p.payer, _p.fingerprint)
for _name in PAYER_NAMES:
    Index(f"purchases_by_{_name.name}", _name, _p.amount, _p.created_at, postgresql_where=_name.is_not(None))
Index("purchases_marked_by_time", _p.created_at, postgresql_where=IS_MARKED)
Index("purchases_marked_by_position", _p.position, postgresql_where=IS_MARKED)
Index("purchases_sharing", _p.shared_stream, postgresql_where=_p.shared_stream.is_not(None))

people = Table(
    "people",
    metadata,
    Column("name", Name, primary_key=True),
    Column("person", Name, nullable=False, index=True),
)


@dataclass
class _Purchase:
    id: str
    created_at: datetime
    amount: int
    position: int
    gap_seconds: float | None
    currency: str
    person: str | None
    payer: str | None
    fingerprint: str | None
    shared_stream: str | None


async def _rows(changes: Sequence[Change], lookup: Lookup) -> Mapping[Table, Rows]:
    changed = _changed_purchases(changes)
    new_people = await _resolve_people(changed, _links(changes), lookup)
    askers = [vars(p) for p in changed.values() if p.person or p.payer or p.fingerprint]
    if askers:
        for row in await lookup(_NEIGHBOURS.params(askers=as_json(askers))):
            changed.setdefault(row.id, _Purchase(*row))
    _measure_gaps(changed.values())
    return {purchases: [vars(purchase) for purchase in changed.values()], people: new_people}


def _changed_purchases(changes: Sequence[Change]) -> dict[str, _Purchase]:
    """Each has a customer's id as its `person`, for now."""
    changed: dict[str, _Purchase] = {}

    def note(charge: Charge, position: int, shared_stream: str | None = None) -> None:
        terms, earlier = charge.terms, changed.get(charge.id)
        shared_stream = shared_stream or (earlier.shared_stream if earlier else None)
        changed[charge.id] = _Purchase(
            id=charge.id,
            created_at=charge.created_at,
            # A stored row keeps its amount when the capture is corrected, so one that is not stored yet must too.
            amount=earlier.amount if earlier else charge.amount_captured,
            position=position,
            gap_seconds=0 if shared_stream else None,
            currency=charge.currency,
            person=terms.customer or terms.provider_customer,
            payer=terms.payer,
            fingerprint=charge.card.fingerprint if charge.card else None,
            shared_stream=shared_stream,
        )

    for change in changes:
        before, after, payment = change.before, change.after, change.payment
        if after is None or payment is None:
            continue
        if before and before.amount_captured:
            if after.card and not before.card:  # the guard learns the card only after the payment
                note(after, change.recorded.position)
            elif (before.amount_left, before.dismissal) != (after.amount_left, after.dismissal):
                note(before, change.recorded.position)
        elif after.amount_captured:
            # Any further ones were marked when they met the first.
            other = next((c for c in payment.charges if c.amount_captured and c.id != after.id), None)
            note(after, change.recorded.position, payment.stream if other else None)
            if other:
                note(other, change.recorded.position, payment.stream)
    return changed


def _links(changes: Sequence[Change]) -> list[tuple[str, str, int]]:
    return [
        (terms.customer, terms.provider_customer, change.recorded.position)
        for change in changes
        if change.before is None and change.after and (terms := change.after.terms).provider_customer and terms.customer
    ]


async def _resolve_people(changed: dict[str, _Purchase], links: list[tuple[str, str, int]], lookup: Lookup) -> Rows:
    """Turns names into persons. When two become one, the older rows of the one who is renamed join `changed`."""
    names = {p.person for p in changed.values() if p.person} | {name for link in links for name in link[:2]}
    if not names:
        return []
    stored = {row.name: row.person for row in await lookup(_PEOPLE_NAMED.params(names=as_json(list(names))))}
    known = Links(stored.items())
    renamings: dict[str, tuple[str, int]] = {}
    for ours, theirs, position in links:
        if gone := known.link(ours, theirs):
            renamings[gone] = (known.root(gone), position)
    if renamings:
        gone_names = as_json(list(renamings))
        if not renamings.keys().isdisjoint(stored.values()):
            stored |= {row.name: row.person for row in await lookup(_PEOPLE_KNOWN_AS.params(names=gone_names))}
        for row in await lookup(_PURCHASES_OF.params(names=gone_names)):
            changed.setdefault(row.id, _Purchase(*row))
    for purchase in changed.values():
        purchase.person = purchase.person and stored.get(purchase.person, purchase.person)
        while purchase.person in renamings:
            purchase.person, position = renamings[purchase.person]
            purchase.position = max(purchase.position, position)
    now = {name: known.root(stored.get(name, name)) for name in {*stored, *known.linked}}
    return [{"name": name, "person": person} for name, person in now.items() if stored.get(name) != person]


def _measure_gaps(rows: Collection[_Purchase]) -> None:
    alike = defaultdict(list)
    for row in rows:
        for kind, name in enumerate((row.person, row.payer, row.fingerprint)):
            if name:
                alike[kind, name, row.amount, row.currency].append(row)
    for same in alike.values():
        if len(same) > 1:
            for pair in pairwise(sorted(same, key=attrgetter("created_at"))):
                if (gap := (pair[1].created_at - pair[0].created_at).total_seconds()) <= HORIZON_SECONDS:
                    for row in pair:
                        row.gap_seconds = gap if row.gap_seconds is None else min(gap, row.gap_seconds)


def _neighbours() -> Select[*tuple[object, ...]]:
    """For each new row, the stored one just before it and the one just after, by each of its payer's names."""
    askers = (
        func.json_to_recordset(cast(bindparam("askers", type_=Text), JSON))
        .table_valued(*(column(c.name, c.type) for c in (_p.id, *PAYER_NAMES, _p.amount, _p.currency, _p.created_at)))
        .render_derived(with_types=True)
    )
    a, horizon = askers.c, timedelta(seconds=HORIZON_SECONDS)
    sides: list[Select[*tuple[object, ...]]] = []
    for name in PAYER_NAMES:
        same = select(purchases).where(
            name == a[name.name], _p.amount == a.amount, _p.currency == a.currency, _p.id != a.id
        )
        before = same.where(_p.created_at.between(a.created_at - horizon, a.created_at)).order_by(_p.created_at.desc())
        after = same.where(_p.created_at.between(a.created_at, a.created_at + horizon)).order_by(_p.created_at)
        sides += before, after
    nearest = union_all(*(side.limit(1).correlate(askers) for side in sides)).lateral()
    return select(nearest).select_from(askers.join(nearest, true()))


def _merging(insert: Insert) -> Insert:
    new = insert.excluded
    return insert.on_conflict_do_update(
        index_elements=[_p.id],
        set_={
            "person": new.person,
            "fingerprint": func.coalesce(_p.fingerprint, new.fingerprint),
            "position": func.greatest(_p.position, new.position),
            "gap_seconds": func.least(_p.gap_seconds, new.gap_seconds),
            "shared_stream": func.coalesce(_p.shared_stream, new.shared_stream),
        },
    )


# Built once, with the names as one JSON text, as the projector runs these for every batch.
_NEIGHBOURS = _neighbours()
_PEOPLE_NAMED = select(people).where(people.c.name == any_(NAMES))
_PEOPLE_KNOWN_AS = select(people).where(people.c.person == any_(NAMES))
_PURCHASES_OF = select(purchases).where(_p.person == any_(NAMES))

PROJECTION = Projection({purchases: _merging, people: replacing("person")}, _rows, looks_up=(purchases, people))
