"""Connections to PostgreSQL, and the one error that means "try again later"."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Executable, Row, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from ledger.domain.refusals import Code, Refusal

STATEMENT_TIMEOUT_SECONDS = 10.0

_MAX_CONNECTIONS = 12
# Transactions can be long. Kept to part of the pool, they never leave a command without a connection.
_MAX_TRANSACTIONS = 5
_QUEUE_SECONDS = 5

_CONNECTION_DEFAULTS = {
    "application_name": "onceledger",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    # With several hosts in the URL, this is what finds the primary after a failover.
    "target_session_attrs": "primary",
}
# Whatever the server's defaults are. psycopg reads times in no other style, and compiling a report takes longer than it
# saves. The check ends a statement whose client has given up, unless it is committing. Windows does not have it.
_SESSION = """
    SET TIME ZONE 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres';
    SET default_transaction_isolation = 'read committed'; SET jit = off;
    DO $$ BEGIN SET client_connection_check_interval = '1s'; EXCEPTION WHEN invalid_parameter_value THEN END $$"""
_READ_ONLY = {True: text("SET default_transaction_read_only = on"), False: text("RESET default_transaction_read_only")}
_OUTAGES = (psycopg.OperationalError, psycopg.InterfaceError, psycopg.errors.ReadOnlySqlTransaction)
_LATER_FORMAT = "OL001"  # raised by `require_format`
_CLOCK_AHEAD = "OL002"  # raised by `require_clock_before`

STANDBY_AWAY = "The database stores nothing, as its synchronous standby does not answer."

AnyRow = Row[*tuple[Any, ...]]


class DatabaseUnavailable(Refusal):
    """What was being written may or may not have been committed. Repeating it is always safe."""

    def __init__(self, cause: str, what: str = "The database is away or read-only.") -> None:
        super().__init__(Code.DATABASE_UNAVAILABLE, f"{what} Send the same request again, with the same key.")
        self.cause = cause
        self.what = what


class DiskFull(DatabaseUnavailable):
    def __init__(self, cause: str) -> None:
        super().__init__(cause, "The database's disk is full.")


class Database:
    """A pool of autocommit connections, for one event loop."""

    def __init__(self, url: str) -> None:
        self.conninfo = make_conninfo("", **{**_CONNECTION_DEFAULTS, **conninfo_to_dict(url)})
        self._engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=self.dedicated_connection,
            isolation_level="AUTOCOMMIT",
            skip_autocommit_rollback=True,
            use_native_hstore=False,
            hide_parameters=True,
            pool_size=6,
            max_overflow=_MAX_CONNECTIONS - 6,
            pool_timeout=_QUEUE_SECONDS,
            pool_use_lifo=True,
        )
        self._transactions = asyncio.Semaphore(_MAX_TRANSACTIONS)
        # Those that wait for a standby. Each further write would stay on the server beside them, so it is refused.
        self.stuck_commits: set[str] = set()

    async def dedicated_connection(self) -> psycopg.AsyncConnection[Any]:
        # Unprepared statements are planned for the tables as they are now, and pass through PgBouncer.
        connection = await psycopg.AsyncConnection.connect(self.conninfo, autocommit=True, prepare_threshold=None)
        await connection.execute(_SESSION)
        return connection

    async def run(
        self,
        statement: Executable,
        parameters: Mapping[str, Any] | None = None,
        timeout_seconds: float | None = STATEMENT_TIMEOUT_SECONDS,
    ) -> Sequence[AnyRow]:
        """One statement, committed by the server: a frozen client can hold none of its locks."""
        async with self.connect(timeout_seconds) as connection:
            result = await connection.execute(statement, parameters)
            return result.all() if result.returns_rows else []

    @asynccontextmanager
    async def connect(
        self, timeout_seconds: float | None = STATEMENT_TIMEOUT_SECONDS, needs_standby: bool = True
    ) -> AsyncIterator[AsyncConnection]:
        """Only a write to an unlogged table needs no standby."""
        try:
            async with self._engine.connect() as connection:
                driver = (await connection.get_raw_connection()).driver_connection
                read_only = needs_standby and bool(self.stuck_commits)
                try:
                    with _deadline(driver, timeout_seconds):
                        if read_only != connection.info.get("read_only", False):
                            await connection.execute(_READ_ONLY[read_only])
                            connection.info["read_only"] = read_only
                        yield connection
                except exc.DBAPIError as error:
                    if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):
                        if read_only:
                            raise DatabaseUnavailable(STANDBY_AWAY, STANDBY_AWAY) from None
                        # A session can stay read-only after its database has stopped being so.
                        await connection.invalidate()
                    raise
        except (exc.DBAPIError, exc.TimeoutError, *_OUTAGES) as error:
            cause = error.orig if isinstance(error, exc.DBAPIError) else error
            if isinstance(cause, psycopg.errors.DiskFull):
                raise DiskFull(str(cause.diag.message_primary)) from error
            if isinstance(cause, (exc.TimeoutError, *_OUTAGES)):
                raise DatabaseUnavailable(" ".join(str(cause).split())) from error
            if isinstance(cause, psycopg.Error) and cause.sqlstate == _LATER_FORMAT:
                raise Refusal(Code.UNKNOWN_EVENT, str(cause.diag.message_primary)) from None
            if isinstance(cause, psycopg.Error) and cause.sqlstate == _CLOCK_AHEAD:
                raise DatabaseUnavailable(said := str(cause.diag.message_primary), said) from None
            raise

    @asynccontextmanager
    async def transaction(
        self, isolation: str = "READ COMMITTED", timeout_seconds: float | None = STATEMENT_TIMEOUT_SECONDS
    ) -> AsyncIterator[AsyncConnection]:
        """For reports and maintenance. Never for the log, the work rows or around a provider call."""
        try:
            await asyncio.wait_for(self._transactions.acquire(), _QUEUE_SECONDS)
        except TimeoutError:
            raise Refusal(Code.OVERLOADED, "Too many reports are being read. Ask again shortly.") from None
        try:
            async with self.connect(timeout_seconds) as connection:
                await connection.execution_options(isolation_level=isolation)
                async with connection.begin():
                    yield connection
        finally:
            self._transactions.release()

    async def close(self) -> None:
        await self._engine.dispose()


@contextmanager
def _deadline(connection: Any, seconds: float | None) -> Iterator[None]:
    """Cuts the socket of a server that hangs.

    A cancel request would wait on that same server, and would let a commit skip its synchronous standby.
    """

    def cut() -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as link:
            link.shutdown(socket.SHUT_RDWR)

    timer = asyncio.get_running_loop().call_later(seconds, cut) if seconds else None
    try:
        yield
    finally:
        if timer:
            timer.cancel()
