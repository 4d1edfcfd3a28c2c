"""`onceledger serve`: migrate, say hello, and run the roles until told to stop."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack

from api.runtime.greeting import greet
from api.runtime.roles import Listeners
from api.runtime.supervisor import Supervisor
from api.settings import PREFIX, BadSetting, Settings
from api.wiring import database_url, open_services


def serve(settings: Settings, roles: Sequence[str], host: str, port: int) -> None:
    listeners = _listeners(settings, host, port) if "api" in roles else None
    supervisor = Supervisor(settings, listeners)
    with database_url(settings, create=True):
        asyncio.run(_prepare(settings, listeners))
        supervisor.run(roles)


async def _prepare(settings: Settings, listeners: Listeners | None) -> None:
    """Whatever is wrong with the settings or the database shows here, once, before any role starts."""
    async with open_services(settings, serving=True, create=True) as services:
        if settings.stripe_api_key:
            await services.provider()
        if listeners and listeners.guard and settings.guard_stripe_key:
            from api.guard.server import open_guard  # the other roles have no use for the web stack

            async with AsyncExitStack() as closing:
                await open_guard(services, closing)
        if listeners:
            await greet(services, listeners)


def _listeners(settings: Settings, host: str, port: int) -> Listeners:
    api = _listen(host, port, "--port")
    return Listeners(
        api, None if settings.guard == "off" else _listen(host, settings.guard_port, f"{PREFIX}GUARD_PORT")
    )


def _listen(host: str, port: int, setting: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadSetting(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --host or {setting}."
        ) from None
