"""The database role that the service runs as. It can add to the log, and can neither change it nor lift its guards.

The grants are worked out from the catalogue, so a new table needs nothing here.
"""

from psycopg import AsyncConnection
from psycopg.sql import SQL, Identifier

from ledger.store.database import Database
from ledger.store.schema import UnusableDatabase

_RIGHTS = {"TABLES": "SELECT, INSERT, UPDATE, DELETE", "SEQUENCES": "USAGE", "FUNCTIONS": "EXECUTE"}

_STANDING = """
    SELECT pg_has_role(oid, current_user, 'MEMBER'), pg_has_role(current_user, oid, 'USAGE'),
        current_user, current_database(), current_schema()
    FROM pg_roles WHERE rolname = %s"""
_APPEND_ONLY = """
    SELECT relname FROM pg_class
    WHERE oid IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid = 'refuse_change'::regproc)"""
_SCHEMAS = "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, %s)"
_OTHERS_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s AND tableowner <> %s"


async def grant_service(database: Database, role: str, projection_schemas: str) -> None:
    """The role comes to own the schemas whose names begin with `projection_schemas`, and so can rebuild them."""
    async with await database.dedicated_connection() as connection, connection.transaction():
        database_name, schema = await _require_fit(connection, role)
        names = {"role": Identifier(role), "database": Identifier(database_name), "schema": Identifier(schema)}

        async def run(statement: str, **more: Identifier) -> None:
            await connection.execute(SQL(statement).format(**names, **more))

        await run("GRANT CONNECT, CREATE ON DATABASE {database} TO {role}")
        await run("GRANT USAGE ON SCHEMA {schema} TO {role}")
        for kind, rights in _RIGHTS.items():
            await run(f"GRANT {rights} ON ALL {kind} IN SCHEMA {{schema}} TO {{role}}")
        # What the owner makes later, in a migration or a rebuild, a running service may need that very moment.
        for kind, rights in (_RIGHTS | {"SCHEMAS": "USAGE"}).items():
            await run(f"ALTER DEFAULT PRIVILEGES GRANT {rights} ON {kind} TO {{role}}")
        await run("REVOKE INSERT, UPDATE, DELETE ON alembic_version FROM {role}")
        for table in await _column(connection, _APPEND_ONLY):
            await run("REVOKE UPDATE, DELETE ON {table} FROM {role}", table=Identifier(table))
        for projections in await _column(connection, _SCHEMAS, projection_schemas):
            await run("ALTER SCHEMA {projections} OWNER TO {role}", projections=Identifier(projections))
            for table in await _column(connection, _OTHERS_TABLES, projections, role):
                await run("ALTER TABLE {table} OWNER TO {role}", table=Identifier(projections, table))


async def _require_fit(connection: AsyncConnection, role: str) -> tuple[str, str]:
    standing = await (await connection.execute(_STANDING, [role])).fetchone()
    if standing is None:
        raise UnusableDatabase(f"The database has no role named {role}. Create it first, with CREATE ROLE.")
    is_as_mighty, can_be_given_tables, owner, database_name, schema = standing
    if is_as_mighty:
        raise UnusableDatabase(f"The role {role} can do all that {owner} can. Name an ordinary role of its own.")
    if not can_be_given_tables:
        raise UnusableDatabase(f'{owner} must be a member of {role}. As an administrator: GRANT "{role}" TO "{owner}"')
    return database_name, schema


async def _column(connection: AsyncConnection, query: str, *parameters: str) -> list[str]:
    return [value for (value,) in await (await connection.execute(query, parameters)).fetchall()]
