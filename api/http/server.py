"""The application on uvicorn."""

import asyncio
import socket
from collections.abc import Generator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from api.http.app import make_app
from api.http.connections import HttpProtocol
from api.http.waiting import end_long_polls
from api.runtime.open_files import allow_connections
from api.wiring import Services
from ledger.store.database import STATEMENT_TIMEOUT_SECONDS

MAX_CONNECTIONS = 10_000
# Longer than a load balancer's, which would otherwise meet closed connections.
_IDLE_SECONDS = 75
# Long enough for a command to hear from the database, or to give up on it.
_SHUTDOWN_SECONDS = int(STATEMENT_TIMEOUT_SECONDS) + 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Signals are the whole process's business, not the web server's."""
        yield

    async def watch(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self.should_exit = True
        while True:
            end_long_polls()
            await asyncio.sleep(0.1)


async def serve_http(services: Services, listener: socket.socket, stop: asyncio.Event) -> None:
    await serve_app(make_app(services), listener, stop)


async def serve_app(app: ASGIApp, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        limit_concurrency=allow_connections(MAX_CONNECTIONS),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    watching = asyncio.create_task(server.watch(stop))
    try:
        await server.serve([listener])
    finally:
        watching.cancel()
