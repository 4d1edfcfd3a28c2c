"""Running one role (api, worker or projector) in this process."""

import asyncio
import gc
import os
import signal
import socket
from contextlib import suppress
from typing import NamedTuple

import structlog
import uvloop

from api.runtime.chores import run_chores
from api.runtime.logs import configure_logs
from api.runtime.vitals import Vitals
from api.settings import Settings
from api.wiring import open_services
from ledger.store.database import DatabaseUnavailable

logger = structlog.get_logger()

PULSE_SECONDS = 1


class Listeners(NamedTuple):
    api: socket.socket
    guard: socket.socket | None = None

    def close(self) -> None:
        for listener in filter(None, self):
            listener.close()


def run_role(settings: Settings, vitals: Vitals, listeners: Listeners | None, lifeline: int, pulse: int) -> None:
    """Runs until a signal comes, or the other end of the file descriptor `lifeline` closes.

    While it makes progress, it writes to the file descriptor `pulse`.
    """
    configure_logs(settings.log_level)
    if vitals.role == "worker":
        # Calls in flight hold this many live objects. Collecting sooner finds nothing, and costs 6% of the worker.
        gc.set_threshold(200_000)
    try:
        uvloop.run(_run(settings, vitals, listeners, lifeline, pulse))
    except DatabaseUnavailable as outage:
        logger.warning("role_waiting", role=vitals.role, cause=outage.cause)
    except Exception:
        logger.exception("role_failed", role=vitals.role)
        raise SystemExit(1) from None


async def _run(settings: Settings, vitals: Vitals, listeners: Listeners | None, lifeline: int, pulse: int) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def wind_down() -> None:
        loop.remove_reader(lifeline)
        stop.set()

    def send_pulse() -> None:
        loop.call_later(PULSE_SECONDS, send_pulse)
        if stalled := vitals.stalled():
            logger.error("chore_stalled", chores=stalled)
        else:
            with suppress(OSError):  # the supervisor is frozen or gone
                os.write(pulse, b".")

    os.set_blocking(pulse, False)
    send_pulse()
    loop.add_reader(lifeline, wind_down)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, wind_down)
    async with open_services(settings, serving=True) as services, asyncio.TaskGroup() as tasks:
        tasks.create_task(run_chores(vitals, services, stop))
        if listeners:
            from api.http.server import serve_http  # the other roles have no use for the web stack

            tasks.create_task(serve_http(services, listeners.api, stop))
        if listeners and listeners.guard:
            from api.guard.server import serve_guard

            tasks.create_task(serve_guard(services, listeners.guard, stop))
