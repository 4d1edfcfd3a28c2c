"""How many charges were made, and how they ended, by quarter of an hour: every time zone's hours begin on one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import BigInteger, Column, Numeric, Table

from ledger.domain.payment import Charge
from ledger.store.tables import Moment, Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, adding, metadata

_COUNTS = ("charges", "succeeded", "failed", "canceled")
_SUMS = ("captured", "refunded")

activity = Table(
    "activity",
    metadata,
    Column("quarter", Moment, primary_key=True),
    Column("currency", Name, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in _COUNTS),
    *(Column(name, Numeric, nullable=False) for name in _SUMS),
)

_Tallies = defaultdict[tuple[datetime, str], Counter[str]]


def _tally(tallies: _Tallies, charge: Charge, sign: int) -> None:
    made = charge.created_at
    quarter = made.replace(minute=made.minute // 15 * 15, second=0, microsecond=0)
    counts = tallies[quarter, charge.terms.currency]
    if not charge.merged_into:
        counts["charges"] += sign
        counts[charge.phase] += sign
    sums = tallies[quarter, charge.currency]
    sums["captured"] += sign * charge.amount_captured
    sums["refunded"] += sign * charge.amount_refunded


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    first = {change.after.id: change.before for change in reversed(changes) if change.after}
    last = {change.after.id: change.after for change in changes if change.after}
    tallies: _Tallies = defaultdict(Counter)
    for charge_id, after in last.items():
        _tally(tallies, after, 1)
        if before := first[charge_id]:
            _tally(tallies, before, -1)
    # A guarded charge can change its currency. The row that it leaves must exist wherever the batches were cut.
    for change in changes:
        old, new = change.before, change.after
        if old and new and (old.terms is not new.terms or old.currency != new.currency):
            _tally(tallies, old, 0)
    return {
        activity: [
            {"quarter": quarter, "currency": currency} | {name: tally[name] for name in (*_COUNTS, *_SUMS)}
            for (quarter, currency), tally in tallies.items()
        ],
    }


PROJECTION = Projection({activity: adding(*_COUNTS, *_SUMS)}, _rows)
