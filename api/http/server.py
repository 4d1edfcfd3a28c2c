"""The application on uvicorn."""

import asyncio
import socket
from collections.abc import Generator
from contextlib import contextmanager

import uvicorn

from api.http.app import make_app
from api.services import Services

_SHUTDOWN_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Signals are the whole process's business, not the web server's."""
        yield


async def serve_http(services: Services, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        make_app(services),
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's, which would otherwise meet closed connections
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    await server.serve([listener])
