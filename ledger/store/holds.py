"""The hold on a database that may have gone back in time. The comparison itself is the SQL of `check_database`."""

import os
from dataclasses import fields
from datetime import datetime
from itertools import cycle
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import text, update

from ledger.domain.hold import Hold
from ledger.store.database import Database
from ledger.store.tables import holds

# For a statement that must do nothing during a hold.
IS_HELD = "EXISTS (SELECT FROM check_database(NULL))"

_CHECK = text(f"SELECT {', '.join(f.name for f in fields(Hold))} FROM check_database(CAST(:places AS text[]))")
_BEGIN = text("SELECT begin_hold('forgotten_work', :list_from)")
_END = text("SELECT end_hold(:id)")


class PostgresHolds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._places = places_of(database.conninfo)

    async def read(self) -> Hold | None:
        rows = await self._database.run(_CHECK, {"places": self._places})
        return Hold(*rows[0]) if rows else None

    async def begin(self, list_from: datetime) -> None:
        await self._database.run(_BEGIN, {"list_from": list_from})

    async def note_trouble(self, trouble: str) -> None:
        await self._database.run(update(holds).values(trouble=trouble))

    async def end(self, hold: Hold) -> bool:
        return bool((await self._database.run(_END, {"id": hold.id}))[0][0])


def places_of(conninfo: str) -> list[str]:
    """Every host that the URL names, standbys too. An embedded server's socket folder stands for its data folder."""
    given = conninfo_to_dict(conninfo)
    hosts = str(given.get("host") or given.get("hostaddr") or os.environ.get("PGHOST", "")).split(",")
    ports = str(given.get("port") or os.environ.get("PGPORT", "")).split(",")
    return [f"{host.lower()}:{port or 5432}{_inode(host)}" for host, port in zip(hosts, cycle(ports))]


def _inode(host: str) -> str:
    """A data folder has the same path on every machine, but a copy of it is made of other files."""
    version = Path(host, "PG_VERSION")
    return f"#{version.stat().st_ino}" if version.is_absolute() and version.exists() else ""
