"""Which blocks of the log hold events of each type and actor.

An index on the log itself would slow every append. One that gives the order takes 175 bytes a charge; one that does
not needs about a second to list the kinds and find an old one among a million charges (scaled from 200,000).
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import BigInteger, Column, Table
from sqlalchemy.dialects.postgresql import Insert

from ledger.store.tables import Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata

BLOCK = 256

event_blocks = Table(
    "event_blocks",
    metadata,
    Column("type", Name, primary_key=True),
    Column("actor", Name, primary_key=True),
    Column("block", BigInteger, primary_key=True),
)


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    seen = {(c.recorded.type, c.recorded.actor, c.recorded.position // BLOCK) for c in changes}
    return {event_blocks: [{"type": type_, "actor": actor, "block": block} for type_, actor, block in seen]}


PROJECTION = Projection({event_blocks: Insert.on_conflict_do_nothing}, _rows)
