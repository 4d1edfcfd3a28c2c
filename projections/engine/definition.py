"""What a projection is: tables, and the rows that a batch of changes puts in them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Column, Executable, MetaData, Table
from sqlalchemy.dialects.postgresql import Insert

from ledger.store.database import AnyRow
from projections.engine.changes import Change

# A format that changes a projection drops this schema in its migration. `migrate` or the projector builds it again.
SCHEMA = "onceledger_projections"

metadata = MetaData(schema=SCHEMA)

# One checkpoint for all the tables, so that every report agrees with every other.
checkpoint = Table("checkpoint", metadata, Column("position", BigInteger, nullable=False))

Rows = list[dict[str, Any]]

# Runs a query on the tables as they stand before the batch.
Lookup = Callable[[Executable], Awaitable[Sequence[AnyRow]]]


@dataclass(frozen=True, slots=True)
class Projection:
    """`tables` says how each table takes a row whose key it already has. A batch gives each key at most once.

    What ends up in the tables must depend on the log alone, and not on where the batches were cut.
    `looks_up` must name every table that `rows` reads: those are kept current and indexed during a rebuild.
    """

    tables: Mapping[Table, Callable[[Insert], Insert]]
    rows: Callable[[Sequence[Change], Lookup], Awaitable[Mapping[Table, Rows]]]
    looks_up: Sequence[Table] = ()


def always_new(insert: Insert) -> Insert:
    return insert


def replacing(*columns: str) -> Callable[[Insert], Insert]:
    return lambda insert: insert.on_conflict_do_update(
        index_elements=insert.table.primary_key, set_={name: insert.excluded[name] for name in columns}
    )


def adding(*columns: str) -> Callable[[Insert], Insert]:
    return lambda insert: insert.on_conflict_do_update(
        index_elements=insert.table.primary_key,
        set_={name: insert.table.c[name] + insert.excluded[name] for name in columns},
    )
