"""Database roles. The service's can add to the log, but neither change it nor lift its guards. An auditor's only reads.

The grants are worked out from the catalogue, so a new table needs nothing here unless it is private.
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
# Those that `grant_service` has set up before, and that the present role can set up again.
_SERVICE_ROLES = """
    SELECT DISTINCT pg_get_userbyid(grantee) FROM pg_default_acl, aclexplode(defaclacl)
    WHERE defaclobjtype = 'S' AND defaclnamespace = 0 AND grantee <> 0 AND grantee <> defaclrole
        AND has_table_privilege(grantee, 'events', 'INSERT')
        AND pg_has_role(current_user, grantee, 'USAGE') AND NOT pg_has_role(grantee, current_user, 'MEMBER')"""
_SCHEMAS = "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, %s)"
_OTHERS_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s AND tableowner <> %s"

_PRIVATE_TABLES = ("payers", "api_key_secrets", "console_tokens", "webhook_endpoints", "guard_secret")
_PLACE = "SELECT current_database(), current_schema() FROM pg_roles WHERE rolname = %s"
_MAKERS_OF_TABLES = """
    SELECT current_user UNION SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE starts_with(nspname, %s)"""
_DOES_TOO_MUCH = """
    SELECT has_table_privilege(%s, 'events', 'INSERT') OR has_any_column_privilege(%s, 'payers', 'SELECT')"""


async def service_roles(database: Database) -> list[str]:
    async with await database.dedicated_connection() as connection:
        return await _column(connection, _SERVICE_ROLES)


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


async def grant_auditor(database: Database, role: str, projection_schemas: str) -> None:
    """The role reads the log and the projections, also once they are rebuilt, and no address or secret."""
    async with await database.dedicated_connection() as connection, connection.transaction():
        place = await (await connection.execute(_PLACE, [role])).fetchone()
        if place is None:
            raise _no_such_role(role)
        database_name, own_schema = place

        async def run(statement: str, name: str) -> None:
            await connection.execute(SQL(statement).format(Identifier(name), role=Identifier(role)))

        await run("GRANT CONNECT, TEMPORARY ON DATABASE {} TO {role}", database_name)
        for schema in (own_schema, *await _column(connection, _SCHEMAS, projection_schemas)):
            await run("GRANT USAGE ON SCHEMA {} TO {role}", schema)
            await run("GRANT SELECT ON ALL TABLES IN SCHEMA {} TO {role}", schema)
        for maker in await _column(connection, _MAKERS_OF_TABLES, projection_schemas):
            await run("ALTER DEFAULT PRIVILEGES FOR ROLE {} GRANT USAGE ON SCHEMAS TO {role}", maker)
            await run("ALTER DEFAULT PRIVILEGES FOR ROLE {} GRANT SELECT ON TABLES TO {role}", maker)
        for table in _PRIVATE_TABLES:
            await run("REVOKE SELECT ON {} FROM {role}", table)
        if any(await _column(connection, _DOES_TOO_MUCH, role, role)):
            raise UnusableDatabase(
                f"The role {role} can write to the log or read email addresses, perhaps through pg_read_all_data. "
                "Name an ordinary role of its own."
            )


def _no_such_role(role: str) -> UnusableDatabase:
    return UnusableDatabase(f"The database has no role named {role}. Create it first, with CREATE ROLE.")


async def _require_fit(connection: AsyncConnection, role: str) -> tuple[str, str]:
    standing = await (await connection.execute(_STANDING, [role])).fetchone()
    if standing is None:
        raise _no_such_role(role)
    is_as_mighty, can_be_given_tables, owner, database_name, schema = standing
    if is_as_mighty:
        raise UnusableDatabase(f"The role {role} can do all that {owner} can. Name an ordinary role of its own.")
    if not can_be_given_tables:
        raise UnusableDatabase(f'{owner} must be a member of {role}. As an administrator: GRANT "{role}" TO "{owner}"')
    return database_name, schema


async def _column(connection: AsyncConnection, query: str, *parameters: str) -> list[str]:
    return [value for (value,) in await (await connection.execute(query, parameters)).fetchall()]
