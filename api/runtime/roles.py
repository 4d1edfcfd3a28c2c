"""Running one role (api, worker or projector) in this process."""

import asyncio
import gc
import signal
import socket

import structlog
import uvloop

from api.runtime.chores import run_chores
from api.runtime.logs import configure_logs
from api.settings import Settings
from api.wiring import open_services
from ledger.store.database import DatabaseUnavailable

logger = structlog.get_logger()

ROLES = ("api", "worker", "projector")


def run_role(settings: Settings, role: str, listener: socket.socket | None, lifeline: int) -> None:
    """Runs until a signal comes, or the other end of the file descriptor `lifeline` closes."""
    configure_logs(settings.log_level)
    if role == "worker":
        # Calls in flight hold this many live objects. Collecting sooner finds nothing, and costs 6% of the worker.
        gc.set_threshold(200_000)
    try:
        uvloop.run(_run(settings, role, listener, lifeline))
    except DatabaseUnavailable as outage:
        logger.warning("role_waiting", role=role, cause=outage.cause)


async def _run(settings: Settings, role: str, listener: socket.socket | None, lifeline: int) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def wind_down() -> None:
        loop.remove_reader(lifeline)
        stop.set()

    loop.add_reader(lifeline, wind_down)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, wind_down)
    async with open_services(settings, serving=True) as services, asyncio.TaskGroup() as tasks:
        tasks.create_task(run_chores(role, services, stop))
        if listener:
            from api.http.server import serve_http  # the other roles have no use for the web stack

            tasks.create_task(serve_http(services, listener, stop))
