"""Making the projections from the log: into new tables, catch up, switch."""

import asyncio
from collections.abc import Callable

from sqlalchemy import insert, text
from sqlalchemy.schema import CreateSchema, DropSchema

from ledger.store.database import DatabaseUnavailable
from ledger.store.postgres import PostgresStore
from projections.projection import SCHEMA, checkpoint, metadata
from projections.runner import Runner

DRAFT = f"{SCHEMA}_draft"

_SWITCH_TRIES = 60

# Called with the position reached and the one to reach.
Progress = Callable[[int, int], None]


async def projections_exist(store: PostgresStore) -> bool:
    return bool((await store.database.run(text("SELECT to_regnamespace(:name) IS NOT NULL"), {"name": SCHEMA}))[0][0])


async def rebuild(store: PostgresStore, progress: Progress = lambda *_: None, only_if_missing: bool = False) -> int:
    """Readers see the old tables until the new ones are whole. A killed rebuild leaves only a draft behind."""
    if only_if_missing and await projections_exist(store):
        return await Runner(store).position()
    async with await store.database.dedicated_connection() as turn:
        await turn.execute("SELECT pg_advisory_lock(1869505381, 3)")
        if only_if_missing and await projections_exist(store):
            return await Runner(store).position()
        await _make_draft(store)
        runner = Runner(store, DRAFT)
        head = await store.head()
        await runner.catch_up(head, lambda position: progress(position, head))
        position = await runner.catch_up(await store.head())
        await _switch(store)
        return position


async def _make_draft(store: PostgresStore) -> None:
    async with store.database.transaction(timeout_seconds=None) as connection:
        await connection.execution_options(schema_translate_map={SCHEMA: DRAFT})
        await connection.execute(DropSchema(DRAFT, cascade=True, if_exists=True))
        await connection.execute(CreateSchema(DRAFT))
        await connection.run_sync(metadata.create_all, checkfirst=False)
        await connection.execute(insert(checkpoint).values(position=0))


async def _switch(store: PostgresStore) -> None:
    """New readers queue behind the switch while it waits for old ones, so it waits only briefly each time."""
    switch = text(f"""
        DO $$ BEGIN
            SET LOCAL lock_timeout = '500ms';
            DROP SCHEMA IF EXISTS {SCHEMA} CASCADE;
            ALTER SCHEMA {DRAFT} RENAME TO {SCHEMA};
        END $$""")
    for tries_left in reversed(range(_SWITCH_TRIES)):
        try:
            await store.database.run(switch)
            return
        except DatabaseUnavailable:
            if not tries_left:
                raise
            await asyncio.sleep(1)
