"""What a database holds, and whether it can be trusted, found before anything is written to it."""

from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import text

from ledger.store.database import Database
from ledger.store.schema import UnusableDatabase

_SERVING = " (serving)"
_LONGEST_NAME = 63

# A dump makes the functions first, then the tables and their rows, and only then the keys and triggers.
_BEGUN = text(
    "SELECT 1 FROM pg_proc WHERE proname IN ('append_events', 'refuse_change') AND pg_function_is_visible(oid)"
)
_MISSING = text("""
    SELECT format('the %s of the table %s', part, name) FROM (VALUES
        ('alembic_version', 'key', 1), ('events', 'keys', 2), ('idempotency_keys', 'key', 1), ('stream_ids', 'key', 1),
        ('work', 'key', 1), ('payers', 'keys', 2), ('api_key_secrets', 'key', 1), ('provider_notices', 'key', 1),
        ('webhook_endpoints', 'key', 1), ('webhook_deliveries', 'key', 1)
    ) AS expected(name, part, keys)
    WHERE keys > (SELECT count(*) FROM pg_index WHERE indrelid = to_regclass(name) AND indisunique)
    UNION ALL
    SELECT 'the trigger of the table ' || name FROM unnest(ARRAY['events', 'idempotency_keys']) AS name
    WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass(name) AND tgname = 'append_only')""")
_INSTANCES = text(
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE '%' || :mark LIMIT 1"
)


async def holds_ledger(database: Database) -> bool:
    """Refuses a part of one, which would have forgotten charges or the keys that stop a second."""
    if not await database.run(_BEGUN):
        return False
    missing = [part for (part,) in await database.run(_MISSING)]
    if missing or not await database.run(text("TABLE alembic_version")):
        raise UnusableDatabase(
            f"The database holds only part of a ledger: it lacks {missing[0] if missing else 'its rows'}. "
            "Let the restore finish or, if it was cut short, restore again into an empty database."
        )
    return True


async def require_durable(database: Database) -> None:
    ((fsync,),) = await database.run(text("SHOW fsync"))
    if fsync != "on":
        raise UnusableDatabase(
            "The database runs with fsync off, so a power cut could lose charges. A live ledger needs fsync = on."
        )


def marked_as_serving(url: str) -> str:
    """The same address, for connections that `is_served` counts."""
    name = str(conninfo_to_dict(url).get("application_name") or "onceledger")
    return make_conninfo(url, application_name=name[: _LONGEST_NAME - len(_SERVING)] + _SERVING)


async def is_served(database: Database) -> bool:
    return bool(await database.run(_INSTANCES, {"mark": _SERVING}))


def describe(url: str) -> str:
    """Which database an address names, without its password."""
    parts = conninfo_to_dict(url)
    server = ":".join(str(parts[name]) for name in ("host", "port") if name in parts) or "this machine"
    return f"the database {parts.get('dbname') or parts.get('user') or 'of this user'} on {server}"
