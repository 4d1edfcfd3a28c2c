"""Which blocks of the log hold events of each type and actor. An index on the log itself would slow every append."""

from collections.abc import Mapping, Sequence

from sqlalchemy import BigInteger, Column, Table
from sqlalchemy.dialects.postgresql import Insert

from ledger.store.tables import Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata

BLOCK = 256

event_kinds = Table(
    "event_kinds", metadata, Column("type", Name, primary_key=True), Column("actor", Name, primary_key=True)
)
event_blocks = Table(
    "event_blocks",
    metadata,
    Column("type", Name, primary_key=True),
    Column("actor", Name, primary_key=True),
    Column("block", BigInteger, primary_key=True),
)


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    seen = {(c.recorded.type, c.recorded.actor, c.recorded.position // BLOCK) for c in changes}
    return {
        event_blocks: [{"type": type_, "actor": actor, "block": block} for type_, actor, block in seen],
        event_kinds: [{"type": type_, "actor": actor} for type_, actor in {kind[:2] for kind in seen}],
    }


PROJECTION = Projection(dict.fromkeys((event_kinds, event_blocks), Insert.on_conflict_do_nothing), _rows)
