"""Reconciles the months that someone wants to close, away from the processes that answer checkouts."""

import asyncio
from contextlib import suppress

from api.wiring import Services
from ledger.reconciling import requests
from ledger.store.tail import wait_for

ROLE = "worker"

_LOOK_EVERY_SECONDS = 1
_CRASHED = "Something went wrong. The service's log has the details."


async def run(services: Services, stop: asyncio.Event) -> None:
    while not stop.is_set():
        if request := await requests.take(services.database):
            await _carry_out(services, request, stop)
        await wait_for(stop, _LOOK_EVERY_SECONDS)


async def _carry_out(services: Services, request: requests.ReconcileRequest, stop: asyncio.Event) -> None:
    """A run may stop at any line, so a shutdown leaves it to whoever takes the request next."""
    from api.workflows.reconcile_months import reconcile_months  # so that it adds nothing to a start

    database = services.database
    working = asyncio.ensure_future(reconcile_months(services, request, services.settings.timezone))
    try:
        while not (await asyncio.wait([working], timeout=_LOOK_EVERY_SECONDS))[0]:
            if stop.is_set():
                return
            await requests.touch(database, request.until)
        if failure := _CRASHED if working.exception() else working.result():
            await requests.touch(database, request.until, failure)
        else:
            await requests.forget(database, request.until)
    finally:
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working
