"""Reading long stretches of the log."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

import psycopg

from ledger.store.database import Database
from ledger.store.records import Recorded

BATCH = 2000

Item = TypeVar("Item")

_NEXT = f"SELECT {', '.join(Recorded._fields)} FROM events WHERE position > %s ORDER BY position LIMIT %s"


def scan(database: Database, after: int, last: int) -> AsyncGenerator[list[Recorded]]:
    """The events after `after` and up to `last`, in batches."""

    async def batches(position: int) -> AsyncGenerator[list[Recorded]]:
        while position < last and (batch := await _read(database, position, last)):
            position = batch[-1].position
            yield batch

    return one_ahead(batches(after))


async def one_ahead(items: AsyncGenerator[Item]) -> AsyncGenerator[Item]:
    """Makes each item while the one before is in use, so that this process and the database work at once."""
    async with aclosing(items):
        coming = asyncio.ensure_future(anext(items, None))
        try:
            while (item := await coming) is not None:
                coming = asyncio.ensure_future(anext(items, None))
                yield item
        finally:
            # Cancelling could cost a connection, and the wait is short.
            await asyncio.gather(coming, return_exceptions=True)


async def _read(database: Database, after: int, last: int) -> list[Recorded]:
    """Binary rows straight from the driver take a third of the time that SQLAlchemy's do."""
    async with database.connect() as connection:
        driver: Any = (await connection.get_raw_connection()).driver_connection
        try:
            rows = await (await driver.execute(_NEXT, (after, min(BATCH, last - after)), binary=True)).fetchall()
        except psycopg.Error:
            await connection.invalidate()
            raise
    return [Recorded._make(row) for row in rows if row[0] <= last]
