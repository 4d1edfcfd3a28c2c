"""Writing batches of changes into one set of the projections' tables."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from sqlalchemy import BigInteger, Executable, Table, Text, bindparam, cast, column, exists, func, select, update
from sqlalchemy.dialects.postgresql import JSON, insert

from ledger.store.database import AnyRow
from ledger.store.postgres import as_json
from projections import balances, charges, duplicates, log
from projections.changes import Change
from projections.projection import SCHEMA, checkpoint

PROJECTIONS = (*charges.PROJECTIONS, *balances.PROJECTIONS, *duplicates.PROJECTIONS, *log.PROJECTIONS)

# Runs one statement, and returns its rows.
Run = Callable[[Executable, Mapping[str, Any]], Awaitable[Sequence[AnyRow]]]

# The checkpoint table's own id tells one build from the next, which may stand at the same position.
BUILD = cast(column("tableoid"), BigInteger)

_ON_CONFLICT = {table: rule for projection in PROJECTIONS for table, rule in projection.tables.items()}


class Place(NamedTuple):
    position: int
    build: int


class LostTurn(Exception):
    """Another runner wrote this batch first, or the tables were replaced."""


class Projector:
    """A batch's rows and its checkpoint go in one statement, and only if the checkpoint has not moved.

    So nothing is held between statements, and a frozen runner delays nobody. The next batch is worked out while
    the last is being written; leaving the `async with` waits for that write.
    """

    def __init__(self, run: Run, place: Place, schema: str = SCHEMA) -> None:
        self.place = place
        self._run = run
        self._schema = schema
        self._writing: asyncio.Future[Sequence[AnyRow]] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.flush()

    async def project(self, changes: Sequence[Change]) -> None:
        if not changes:
            return
        rows: dict[Table, str] = {}
        # Those that look things up must wait for the last write, so they go last.
        for projection in sorted(PROJECTIONS, key=lambda projection: bool(projection.looks_up)):
            made = await projection.rows(changes, self._lookup)
            rows |= {table: as_json(made[table]) for table in projection.tables if made.get(table)}
        began, self.place = self.place, self.place._replace(position=changes[-1].recorded.position)
        turn = {"build": began.build, "began": began.position, "reached": self.place.position}
        parameters = turn | {_parameter(table): text for table, text in rows.items()}
        await self.flush()
        self._writing = asyncio.ensure_future(self._run(_write_statement(self._schema, tuple(rows)), parameters))

    async def flush(self) -> None:
        writing, self._writing = self._writing, None
        if writing and not await writing:
            raise LostTurn

    async def _lookup(self, query: Executable) -> Sequence[AnyRow]:
        await self.flush()
        return await self._run(in_schema(query, self._schema), {})


async def read_place(run: Run, schema: str = SCHEMA) -> Place:
    return Place(*(await run(in_schema(select(checkpoint.c.position, BUILD), schema), {}))[0])


def in_schema(statement: Executable, schema: str) -> Executable:
    return statement if schema == SCHEMA else statement.execution_options(schema_translate_map={SCHEMA: schema})


def _parameter(table: Table) -> str:
    return f"new_{table.name}"


@lru_cache(256)
def _write_statement(schema: str, tables: tuple[Table, ...]) -> Executable:
    turn = (
        update(checkpoint)
        .where(checkpoint.c.position == bindparam("began"), BUILD == bindparam("build"))  # noqa: SIM300
        .values(position=bindparam("reached"))
        .returning(checkpoint.c.position)
        .cte("turn")
    )
    # A batch that a crash forgets is projected again, so this transaction alone need not wait for the disk.
    statement = select(turn, func.set_config("synchronous_commit", "off", True))
    for table in tables:
        rows = (
            func.json_to_recordset(cast(bindparam(_parameter(table), type_=Text), JSON))
            .table_valued(*(column(c.name, c.type) for c in table.columns))
            .render_derived(with_types=True)
        )
        new_rows = insert(table).from_select(table.columns.keys(), select(rows).where(exists(select(turn))))
        statement = statement.add_cte(_ON_CONFLICT[table](new_rows).cte(f"into_{table.name}"))
    return in_schema(statement, schema)
