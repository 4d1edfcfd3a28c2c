"""Noticing that commits wait for a synchronous standby that is away."""

import asyncio

from sqlalchemy import text

from ledger.store.database import Database

_LOOKS = 15
_LOOK_SECONDS = 0.2

# A role sees what its own sessions wait for, though not the state of the standbys.
_WAITING = text("""
    SELECT CAST(backend_xid AS text) FROM pg_stat_activity
    WHERE wait_event = 'SyncRep' AND datname = current_database() AND backend_xid IS NOT NULL""")


async def watch_standby(database: Database) -> None:
    """Has the database refuse writes while one and the same commit has waited for three seconds or more."""
    waiting = await _waiting_commits(database)
    if not waiting & database.stuck_commits:
        database.stuck_commits = set()
        for _ in range(_LOOKS):
            if not waiting:
                return
            await asyncio.sleep(_LOOK_SECONDS)
            waiting &= await _waiting_commits(database)
    database.stuck_commits = waiting


async def _waiting_commits(database: Database) -> set[str]:
    return {transaction for (transaction,) in await database.run(_WAITING)}
