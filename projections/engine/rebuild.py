"""Making the projections from the log: into new tables, catch up, switch."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import structlog
from sqlalchemy import Executable, text
from sqlalchemy.schema import CreateIndex, CreateSchema, DropSchema

from ledger.store.database import AnyRow, Database
from ledger.store.postgres import PostgresStore
from projections.engine.changes import Change, UnreadableEvent
from projections.engine.definition import SCHEMA, metadata
from projections.engine.follower import Follower
from projections.engine.schema import create_tables, is_built
from projections.engine.unfinished import Unfinished
from projections.engine.writer import Run, in_schema

logger = structlog.get_logger()

DRAFT = f"{SCHEMA}_draft"

# A log of this many events is projected in a second or two.
_QUICK = 20_000
# Statistics of a nearly empty table would mislead the planner once it has grown.
_WORTH_ANALYSING = 1000
_RETRY_SECONDS = 1

# New readers queue behind the switch while it waits for old ones, so it waits only briefly each time.
# Readers take the checkpoint first; doing the same rules out a deadlock.
_SWITCH = text(f"""
    DO $$ BEGIN
        SET LOCAL lock_timeout = '300ms';
        DROP TABLE IF EXISTS {SCHEMA}.checkpoint;
        DROP SCHEMA IF EXISTS {SCHEMA} CASCADE;
        ALTER SCHEMA {DRAFT} RENAME TO {SCHEMA};
        NOTIFY onceledger;
    EXCEPTION WHEN lock_not_available THEN NULL;
    END $$""")
_SWITCHED = text(f"SELECT to_regnamespace('{DRAFT}') IS NULL")

# Called with the position reached and the one to reach.
Progress = Callable[[int, int], None]


async def rebuild(store: PostgresStore, progress: Progress = lambda *_: None, only_if_missing: bool = False) -> int:
    """Readers see the old tables until the new ones are whole. A killed rebuild leaves only a draft behind.

    Whatever has a next step and has lost its work row gets it back. Returns the position reached.
    """
    if not (only_if_missing and await is_built(store.database.run)):
        async with sole_turn(store.database) as run:
            if not (only_if_missing and await is_built(run)):
                return await _build(store, run, progress)
    return (await Follower(store).standing())[0].position


async def build_if_quick(store: PostgresStore) -> None:
    """At start-up. A long log is left to the projector or to `migrate`, so that no charge waits for it."""
    if not await is_built(store.database.run) and await store.head() <= _QUICK:
        with suppress(UnreadableEvent):  # the projector meets it too, and says so
            await rebuild(store, only_if_missing=True)


@asynccontextmanager
async def session(database: Database) -> AsyncIterator[Run]:
    """One connection with no time limit. It is closed afterwards, which ends its locks and temporary tables."""
    async with database.connect(timeout_seconds=None) as connection:

        async def run(statement: Executable, parameters: Mapping[str, Any]) -> Sequence[AnyRow]:
            result = await connection.execute(statement, parameters)
            return result.all() if result.returns_rows else []

        try:
            await run(text("SET statement_timeout = 0; SET maintenance_work_mem = '128MB'"), {})
            yield run
        finally:
            await connection.invalidate()


@asynccontextmanager
async def sole_turn(database: Database) -> AsyncIterator[Run]:
    """The draft is made and switched only through the session that holds the lock, and so never by two at once."""
    async with session(database) as run:
        while not (await run(text("SELECT pg_try_advisory_lock(1869505381, 3)"), {}))[0][0]:
            await asyncio.sleep(0.1)
        yield run


async def _build(store: PostgresStore, run: Run, progress: Progress) -> int:
    head, unfinished = await store.head(), Unfinished()

    def watch(changes: Sequence[Change]) -> None:
        unfinished.note(changes)
        progress(min(changes[-1].recorded.position, head), head)

    if head > _QUICK:
        logger.info("projections_building", events=head)
    await run(DropSchema(DRAFT, cascade=True, if_exists=True), {})
    await run(CreateSchema(DRAFT), {})
    indexes = await create_tables(run, DRAFT)
    follower = Follower(store, DRAFT, watch)
    await follower.catch_up()
    for index in indexes:
        await run(in_schema(CreateIndex(index), DRAFT), {})
    if head > _WORTH_ANALYSING:
        await run(text(f"ANALYZE {', '.join(f'{DRAFT}.{table.name}' for table in metadata.sorted_tables)}"), {})

    while True:
        position = await follower.catch_up()
        await run(_SWITCH, {})
        if (await run(_SWITCHED, {}))[0][0]:
            break
        await asyncio.sleep(_RETRY_SECONDS)
    if restored := await unfinished.restore_work(store):
        logger.warning("work_restored", rows=restored)
    return position
