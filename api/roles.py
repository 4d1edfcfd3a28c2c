"""Running one role (api, worker or projector) in this process, and the others in children."""

import asyncio
import gc
import signal
import sys
from collections.abc import Awaitable, Callable
from types import ModuleType

import structlog
import uvloop

from api import chores
from api.discovery import modules_of
from api.logs import configure_logs
from api.services import Services, open_services
from api.settings import load_settings
from ledger.domain.refusals import Refusal
from ledger.store.database import DatabaseUnavailable
from ledger.store.tail import pause_until

logger = structlog.get_logger()

ROLES = ("api", "worker", "projector")
_RESTART_SECONDS = 1


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def calm_collector() -> None:
    """What start-up made lives for ever, and the collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)


async def run_chores(role: str, services: Services, stop: asyncio.Event) -> None:
    due = [chore for chore in modules_of(chores) if role == chore.ROLE]
    await asyncio.gather(*(_keep_going(chore, services, stop) for chore in due))


async def run_child(role: str, stop: asyncio.Event) -> None:
    """Keeps a process for the role until told to stop. Its standard input is a lifeline: it ends when we do."""
    while not stop.is_set():
        # -P keeps a shop's own `api` package, in the current directory, from shadowing this one.
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "api.roles", role, stdin=asyncio.subprocess.PIPE
        )
        await _first_of(child.wait, stop.wait)
        if child.returncode is None and child.stdin:
            child.stdin.close()
            await child.wait()
            return
        await pause_until(stop, _RESTART_SECONDS)
        if not stop.is_set():
            logger.error("role_restarting", role=role, exit_code=child.returncode)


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
        await pause_until(stop, _RESTART_SECONDS)


async def _first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    tasks = [asyncio.ensure_future(wait()) for wait in waits]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()


async def _as_child(role: str) -> None:
    settings = load_settings()
    configure_logs(settings.log_level)
    stop, loop = stop_on_signals(), asyncio.get_running_loop()

    def lifeline_ended() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    loop.add_reader(sys.stdin, lifeline_ended)
    try:
        async with open_services(settings, serving=True) as services:
            calm_collector()
            await run_chores(role, services, stop)
    except DatabaseUnavailable as outage:
        logger.warning("role_waiting", role=role, cause=outage.cause)


if __name__ == "__main__":
    uvloop.run(_as_child(sys.argv[1]))
