"""Bringing a database's tables up to this release."""

from pathlib import Path

from sqlalchemy import Connection, text

import ledger
from ledger.store.database import Database
from ledger.store.encryption import Cipher

MIGRATIONS = Path(ledger.__file__).parent.parent / "migrations"

# The revision that this release is written for. Revisions are numbered, and within a format a later one only adds.
REVISION = "0002"
FORMAT = 2

# A condition that raises on a ledger of a later format. In the WHERE of an append or a lease, it costs no round trip.
KNOWS_FORMAT = f"require_format({FORMAT})"

_MAY_MIGRATE = text("SELECT has_schema_privilege(current_schema(), 'CREATE')")


class UnusableDatabase(Exception):
    """The message is one line, and says what to do."""


async def is_migrated(database: Database) -> bool:
    """Also true of a later revision of this format. A later format is refused."""
    ((exists,),) = await database.run(text("SELECT to_regclass('alembic_version') IS NOT NULL"))
    rows = await database.run(text("SELECT version_num FROM alembic_version")) if exists else []
    if migrated := any(row.version_num >= REVISION for row in rows):
        await database.run(text(f"SELECT {KNOWS_FORMAT}"))
    return migrated


async def migrate(database: Database, cipher: Cipher | None = None) -> None:
    """Instances that start together take turns, and the later ones find nothing to do."""
    if await is_migrated(database):
        return
    async with database.transaction(timeout_seconds=None) as connection:
        if await connection.scalar(text("SHOW server_encoding")) != "UTF8":
            raise UnusableDatabase("The database's encoding must be UTF8. Create it with ENCODING 'UTF8'.")
        if not await connection.scalar(_MAY_MIGRATE):
            raise UnusableDatabase("This database role may not migrate. Run `onceledger migrate` as the tables' owner.")
        await connection.execute(text("SELECT pg_advisory_xact_lock(1869505381, 2)"))
        # Appends queue behind a migration that waits for a table, so it gives up rather than wait for long.
        await connection.execute(text("SET LOCAL lock_timeout = '5s'"))
        await connection.run_sync(_upgrade, cipher)


def _upgrade(connection: Connection, cipher: Cipher | None) -> None:
    # Imported here because it is slow to load and almost every start has no use for it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "cipher": cipher})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
