"""Leases are short, so that a dead worker's payments soon go to another. A living worker extends its own."""

import asyncio
import time
from contextlib import suppress

from ledger.processor.backoff import LEASE_AFTER_ERROR_SECONDS
from ledger.processor.worker import Worker
from ledger.store.database import DatabaseUnavailable
from ledger.store.postgres import PostgresStore

LEASE_SECONDS = 4

_EXTEND_EVERY_SECONDS = 1
# A run that is older has probably hung, and another worker may do better.
_LONGEST_RUN_SECONDS = 600


async def keep_leases(store: PostgresStore, worker: Worker) -> None:
    """Runs until cancelled. It sends a statement a second for all the slow runs together, and none for quick ones."""
    while True:
        await asyncio.sleep(_EXTEND_EVERY_SECONDS)
        now = time.monotonic()
        slow = [
            subject
            for subject, began in worker.running.items()
            if _EXTEND_EVERY_SECONDS <= now - began < _LONGEST_RUN_SECONDS
        ]
        failed, worker.failed = worker.failed, []
        with suppress(DatabaseUnavailable):  # they run out, and the work is done twice, which is safe
            await store.extend_leases(slow, LEASE_SECONDS)
            await store.extend_leases(failed, LEASE_AFTER_ERROR_SECONDS)
