"""The whole service on the test's own event loop, over real HTTP."""

import asyncio
import socket
from contextlib import asynccontextmanager

from api.guard.server import serve_guard
from api.http.server import serve_http
from api.monitoring.health import ROLES
from api.runtime.chores import run_chores
from api.runtime.vitals import Vitals
from api.settings import Settings
from api.wiring import open_services
from tests.support.client import Client


@asynccontextmanager
async def running_ledger(settings, roles=ROLES):
    """A client with the admin key. Its `services` are the running ledger's."""
    stop = asyncio.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_server(("127.0.0.1", 0)) as guard:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with open_services(Settings(_env_file=None, **settings), serving=True, create=True) as services:
            if services.settings.stripe_api_key:
                await services.provider()  # as `serve` does
            chores = (run_chores(Vitals(role), services, stop) for role in roles)
            guards = [serve_guard(services, guard, stop)] if services.settings.guard != "off" else []
            running = asyncio.gather(serve_http(services, listener, stop), *guards, *chores)
            try:
                async with Client(url) as client:
                    client.services = services
                    client.guard_url = f"http://127.0.0.1:{guard.getsockname()[1]}"
                    yield client
            finally:
                stop.set()
                await running
