"""Logs to audit: a small year of trade, and what a forger would do to it."""

import asyncio
import io
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from benchmarks import shop_year
from benchmarks.big_ledger import fill
from ledger.domain.events.operations import LedgerOpened
from ledger.store.chain import FIRST_PREVIOUS_HASH, link
from ledger.store.database import Database
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded
from projections.audit.checkpoints import Checkpoint
from projections.audit.export import to_line
from projections.engine.rebuild import rebuild
from tests.support.postgres import sql

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
OPENED = ("operations:ledger", LedgerOpened(ledger_id=shop_year.LEDGER_ID))


def log_of(*steps):
    """Each step is a stream, an event and perhaps an idempotency key."""
    versions, events = {}, []
    for position, (stream, event, *key) in enumerate(steps, 1):
        versions[stream] = versions.get(stream, 0) + 1
        envelope = (position, stream, versions[stream], *event.stored_as, NOON, NOON, "shop", key[0] if key else None)
        events.append(Recorded(*envelope, event.encode(), b""))
    return rechained(events)


def rechained(events):
    digest, chained = FIRST_PREVIOUS_HASH, []
    for event in events:
        chained.append(event._replace(hash=(digest := link(digest, event))))
    return chained


def as_file(events):
    return io.BytesIO(b"".join(map(to_line, events)))


def checkpoint_at(event):
    return Checkpoint(position=event.position, hash=event.hash.hex())


@asynccontextmanager
async def store_at(url):
    database = Database(url)
    try:
        yield PostgresStore(database)
    finally:
        await database.close()


@asynccontextmanager
async def trading_ledger(url, charges, projected=True):
    await asyncio.to_thread(fill, url, charges)
    async with store_at(url) as store:
        if projected:
            await rebuild(store)
        yield store


def as_administrator(url, statement, parameters=None):
    """Whoever owns the tables can switch their guard off."""
    sql(url, "ALTER TABLE events DISABLE TRIGGER USER; ALTER TABLE idempotency_keys DISABLE TRIGGER USER")
    sql(url, statement, parameters)
