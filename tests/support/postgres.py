"""A real PostgreSQL for the tests: in a container where a Docker engine answers, else the embedded one."""

import asyncio
import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import docker
import psycopg

from ledger.embedded.server import EmbeddedPostgres
from ledger.store.answers import unpack
from ledger.store.database import Database
from ledger.store.postgres import PostgresStore
from ledger.store.schema import migrate
from projections.engine.rebuild import rebuild

TEMPLATE = "migrated"
_MEMORY = Path("/dev/shm")
# Most sessions and databases here last for a second, so what they cost to start is most of what they cost.
_SHORT_LIVES = """
shared_preload_libraries = plpgsql
autovacuum = off
"""


@contextmanager
def reachable_folder():
    """Under root PostgreSQL runs as another user, who cannot enter pytest's own folders."""
    # Hundreds of databases are made and dropped, which on a disk takes longer than the tests themselves.
    in_memory = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 4 * 2**30
    folder = Path(tempfile.mkdtemp(prefix="onceledger-test-", dir=_MEMORY if in_memory else None))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Postgres:
    def __init__(self, url):
        self.url = url

    def url_of(self, name):
        return urlsplit(self.url)._replace(path=f"/{name}").geturl()

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self, migrated=True, copy_of=None):
        """The URL of a new database, which is dropped afterwards."""
        name = f"test_{secrets.token_hex(6)}"
        template = copy_of.partition("?")[0].rpartition("/")[2] if copy_of else TEMPLATE if migrated else "template0"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        try:
            yield self.url_of(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_postgres():
    with _in_container() if _docker_answers() else _embedded() as url:
        postgres = Postgres(url)
        postgres.execute(f"CREATE DATABASE {TEMPLATE}")
        asyncio.run(_migrate(postgres.url_of(TEMPLATE)))
        # Otherwise each copy marks the catalog's rows as committed, and rebuilds the cache file that VACUUM removes.
        sql(postgres.url_of(TEMPLATE), "VACUUM FREEZE pg_class, pg_attribute, pg_index, pg_proc, pg_type")
        sql(postgres.url_of(TEMPLATE), "SELECT")
        yield postgres


def sql(url, statement, parameters=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


def everything_in(url, but=()):
    """Every row of every table in every schema, as text in lower case, with the stored answers unpacked."""
    tables = sql(url, "SELECT relname, format('%I.%I', schemaname, relname) FROM pg_stat_user_tables")
    rows = [row for name, table in tables if name not in but for (row,) in sql(url, f"SELECT t::text FROM {table} t")]
    return "\n".join(rows + [unpack(body) for (body,) in sql(url, "SELECT body FROM idempotency_keys")]).lower()


async def _migrate(url):
    database = Database(url)
    await migrate(database)
    await rebuild(PostgresStore(database))
    await database.close()


def _docker_answers():
    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _in_container():
    from testcontainers.postgres import PostgresContainer

    with PostgresContainer("postgres:15", driver=None) as container:
        yield container.get_connection_url()


@contextmanager
def _embedded():
    with reachable_folder() as folder:
        with EmbeddedPostgres(folder) as embedded:
            (embedded.cluster / "postgresql.auto.conf").write_text(_SHORT_LIVES)
        with embedded:
            yield embedded.url
