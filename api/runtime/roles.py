"""Running one role (api, worker or projector) in this process."""

import asyncio
import gc
import signal
import socket
from types import ModuleType

import structlog
import uvloop

from api.discovery import modules_of
from api.runtime import chores
from api.runtime.logs import configure_logs
from api.settings import Settings
from api.wiring import Services, open_services
from ledger.domain.refusals import Refusal
from ledger.store.database import DatabaseUnavailable
from ledger.store.tail import wait_for

logger = structlog.get_logger()

ROLES = ("api", "worker", "projector")
_RESTART_SECONDS = 1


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


async def run_chores(role: str, services: Services, stop: asyncio.Event) -> None:
    due = [chore for chore in modules_of(chores) if chore.ROLE in (role, "every")]
    await asyncio.gather(*(_keep_going(chore, services, stop) for chore in due))


async def _run(settings: Settings, role: str, listener: socket.socket | None, lifeline: int) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def wind_down() -> None:
        loop.remove_reader(lifeline)
        stop.set()

    loop.add_reader(lifeline, wind_down)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, wind_down)
    async with open_services(settings, serving=True) as services:
        running = [run_chores(role, services, stop), stop.wait()]
        if listener:
            from api.http.server import serve_http  # the other roles have no use for the web stack

            running.append(serve_http(services, listener, stop))
        await asyncio.gather(*running)


async def _keep_going(chore: ModuleType, services: Services, stop: asyncio.Event) -> None:
    name = chore.__name__.rpartition(".")[2]
    while not stop.is_set():
        try:
            await chore.run(services, stop)
            return
        except DatabaseUnavailable as outage:
            logger.warning("chore_waiting", chore=name, cause=outage.cause)
        except Refusal as refusal:
            logger.error("chore_stopped", chore=name, code=refusal.code.slug, detail=refusal.detail)
        except Exception:
            logger.exception("chore_failed", chore=name)
        await wait_for(stop, _RESTART_SECONDS)
