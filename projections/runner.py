"""Follows the log and keeps the projections' tables up with it."""

import asyncio
from collections.abc import Callable, Sequence

from sqlalchemy import Executable, Table, bindparam, cast, column, exists, func, select, update
from sqlalchemy.dialects.postgresql import JSON, insert
from sqlalchemy.types import Text

from ledger.store.database import AnyRow
from ledger.store.postgres import PostgresStore, as_json
from ledger.store.tail import POLL_SECONDS, Tail, pause_until
from projections import balances, charges, duplicates, log
from projections.changes import ChangeReader
from projections.projection import SCHEMA, checkpoint

PROJECTIONS = (*charges.PROJECTIONS, *balances.PROJECTIONS, *duplicates.PROJECTIONS, *log.PROJECTIONS)

BATCH = 2000

# Resting between batches makes them fewer and larger, and lets one write cover a charge's several events.
_REST_SECONDS = 0.1
_STAND_BACK_SECONDS = 2


class LostTurn(Exception):
    """Another runner wrote this batch first."""


class Runner:
    """A batch's rows and its checkpoint go in one statement, and only if the checkpoint has not moved.

    So no runner holds anything between statements, and a frozen one delays nobody.
    """

    def __init__(self, store: PostgresStore, schema: str = SCHEMA) -> None:
        self._store = store
        self._changes = ChangeReader(store)
        self._in_schema = {"schema_translate_map": {SCHEMA: schema}}
        self._write = _write_statement().execution_options(**self._in_schema)

    async def position(self) -> int:
        return int((await self._lookup(select(checkpoint)))[0].position)

    async def follow(self, tail: Tail, stop: asyncio.Event) -> None:
        with tail.subscription() as grown:
            while not stop.is_set():
                grown.clear()
                try:
                    position = await self.position()
                    if await self.step(position) - position == BATCH:
                        continue
                except LostTurn:
                    await pause_until(stop, _STAND_BACK_SECONDS)
                await pause_until(stop, _REST_SECONDS)
                await pause_until(grown, POLL_SECONDS)

    async def catch_up(self, target: int, progress: Callable[[int], None] = lambda _: None) -> int:
        position = await self.position()
        while position < target:
            try:
                position = await self.step(position)
            except LostTurn:
                position = await self.position()
            progress(position)
        return position

    async def step(self, position: int) -> int:
        """Projects the batch after `position`, and returns the position then reached."""
        batch = await self._store.read_log(position, BATCH)
        if not batch:
            return position
        changes = await self._changes.changes(batch)
        parameters: dict[str, object] = {"reached": batch[-1].position, "began": position}
        for projection in PROJECTIONS:
            rows = await projection.rows(changes, self._lookup)
            parameters |= {_parameter(table): as_json(rows.get(table, ())) for table in projection.tables}
        if not await self._store.database.run(self._write, parameters, timeout_seconds=60):
            raise LostTurn
        return batch[-1].position

    async def _lookup(self, query: Executable) -> Sequence[AnyRow]:
        return await self._store.database.run(query.execution_options(**self._in_schema))


def _parameter(table: Table) -> str:
    return f"new_{table.name}"


def _write_statement() -> Executable:
    turn = (
        update(checkpoint)
        .where(checkpoint.c.position == bindparam("began"))
        .values(position=bindparam("reached"))
        .returning(checkpoint.c.position)
        .cte("turn")
    )
    statement = select(turn)
    for projection in PROJECTIONS:
        for table, on_conflict in projection.tables.items():
            rows = (
                func.json_to_recordset(cast(bindparam(_parameter(table), type_=Text), JSON))
                .table_valued(*(column(c.name, c.type) for c in table.columns))
                .render_derived(with_types=True)
            )
            new_rows = insert(table).from_select(table.columns.keys(), select(rows).where(exists(select(turn))))
            statement = statement.add_cte(on_conflict(new_rows).cte(f"into_{table.name}"))
    return statement
