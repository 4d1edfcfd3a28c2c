"""Reading long stretches of the log."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import psycopg

from ledger.store.database import Database
from ledger.store.records import Recorded

BATCH = 2000

_NEXT = f"SELECT {', '.join(Recorded._fields)} FROM events WHERE position > %s ORDER BY position LIMIT %s"


async def scan(database: Database, after: int, last: int) -> AsyncGenerator[list[Recorded]]:
    """The events after `after` and up to `last`, in batches. Each is fetched while the one before is in use."""
    reading = asyncio.create_task(_read(database, after, last))
    try:
        while batch := await reading:
            reading = asyncio.create_task(_read(database, batch[-1].position, last))
            yield batch
    finally:
        # Cancelling would cost the connection, and the read is short.
        await asyncio.gather(reading, return_exceptions=True)


async def _read(database: Database, after: int, last: int) -> list[Recorded]:
    """Binary rows straight from the driver take a third of the time that SQLAlchemy's do."""
    if after >= last:
        return []
    async with database.connect() as connection:
        driver: Any = (await connection.get_raw_connection()).driver_connection
        try:
            rows = await (await driver.execute(_NEXT, (after, min(BATCH, last - after)), binary=True)).fetchall()
        except psycopg.Error:
            await connection.invalidate()
            raise
    return [Recorded._make(row) for row in rows if row[0] <= last]
