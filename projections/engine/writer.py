"""Writing batches of changes into one set of the projections' tables."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Executable, Table, Text, bindparam, cast, column, exists, func, select, update
from sqlalchemy.dialects.postgresql import JSON, insert

from ledger.store.database import AnyRow
from ledger.store.postgres import as_json
from ledger.store.scan import one_ahead
from projections.books import tables as postings
from projections.charges import activity
from projections.charges import table as charges
from projections.duplicates import pending, purchases
from projections.engine.changes import Change
from projections.engine.definition import SCHEMA, Projection, checkpoint
from projections.event_index import actions, index
from projections.lists import tables as lists

PROJECTIONS = [part.PROJECTION for part in (charges, lists, activity, postings, purchases, pending, index, actions)]

# Runs one statement, and returns its rows.
Run = Callable[[Executable, Mapping[str, Any]], Awaitable[Sequence[AnyRow]]]

# The checkpoint table's own id tells one build from the next, which may stand at the same position.
BUILD = cast(column("tableoid"), BigInteger)

# Only these have to wait for the batch before to be written.
_LOOKING_UP = [projection for projection in PROJECTIONS if projection.looks_up]
_PLAIN = [projection for projection in PROJECTIONS if not projection.looks_up]
_ON_CONFLICT = {table: rule for projection in PROJECTIONS for table, rule in projection.tables.items()}

_Rows = dict[Table, str]  # as JSON


class Checkpoint(NamedTuple):
    position: int
    build: int


class LostTurn(Exception):
    """Another runner wrote this batch first, or the tables were replaced."""


class Projector:
    """A batch's rows and its checkpoint go in one statement, and only if the checkpoint has not moved.

    So nothing is held between statements, and a frozen runner delays nobody. The next batch is worked out while
    the last is being written.
    """

    def __init__(self, run: Run, place: Checkpoint, schema: str = SCHEMA) -> None:
        self.place = place
        self._run = run
        self._schema = schema
        self._writing: asyncio.Future[Sequence[AnyRow]] | None = None

    async def project(self, log: AsyncGenerator[list[Change]]) -> None:
        """Returns once every batch is written. If `log` raises, the batches before that are still written."""
        try:
            async with aclosing(one_ahead(self._with_plain_rows(log))) as batches:
                async for changes, rows in batches:
                    await self._write(changes, rows | await self._rows(changes, _LOOKING_UP))
        finally:
            await self._flush()

    async def _with_plain_rows(self, log: AsyncGenerator[list[Change]]) -> AsyncGenerator[tuple[list[Change], _Rows]]:
        async with aclosing(log):
            async for changes in log:
                if changes:
                    yield changes, await self._rows(changes, _PLAIN)

    async def _rows(self, changes: Sequence[Change], projections: Sequence[Projection]) -> _Rows:
        rows: _Rows = {}
        for projection in projections:
            made = await projection.rows(changes, self._lookup)
            rows |= {table: as_json(made[table]) for table in projection.tables if made.get(table)}
            await asyncio.sleep(0)
        return rows

    async def _write(self, changes: Sequence[Change], rows: _Rows) -> None:
        began, self.place = self.place, self.place._replace(position=changes[-1].recorded.position)
        turn = {"build": began.build, "began": began.position, "reached": self.place.position}
        parameters = turn | {_parameter(table): text for table, text in rows.items()}
        await self._flush()
        self._writing = asyncio.ensure_future(self._run(_write_statement(self._schema, tuple(rows)), parameters))

    async def _flush(self) -> None:
        writing, self._writing = self._writing, None
        if writing and not await writing:
            raise LostTurn

    async def _lookup(self, query: Executable) -> Sequence[AnyRow]:
        await self._flush()
        return await self._run(in_schema(query, self._schema), {})


async def read_place(run: Run, schema: str = SCHEMA) -> Checkpoint:
    return Checkpoint(*(await run(in_schema(select(checkpoint.c.position, BUILD), schema), {}))[0])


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
