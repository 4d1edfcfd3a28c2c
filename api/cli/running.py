"""What commands share: their options, and a ledger to work on."""

import asyncio
import os
import pwd
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextvars import ContextVar
from datetime import datetime
from typing import Annotated, Any, TypeVar

import typer
import uvloop

from api.cli.output import local_zone, warn
from api.presenting.display import parse_time
from api.presenting.labels import span
from api.runtime.logs import configure_logs
from api.settings import Settings, load_settings
from api.wiring import Services, open_services, whereabouts
from ledger.access.names import command_line_actor
from ledger.service.runner import Caller, utc_now
from projections.engine.reader import MAX_LIMIT, Page, Reader, Snapshot

Result = TypeVar("Result")
AnyPage = TypeVar("AnyPage", bound=Page[Any])

# Whatever adds to the log records who did it, so the commands that take --as are those that change a ledger.
_takes_actor = ContextVar("takes_actor", default=False)


def _note_actor(name: str | None) -> str | None:
    _takes_actor.set(True)
    return name


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV, for spreadsheets.")]
Actor = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="Record this name beside the system user's.", callback=_note_actor),
]
From = Annotated[str | None, typer.Option("--from", metavar="TIME", help="Inclusive: '2026-12-18 16:40', or '2h'.")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Exclusive.")]
Reason = Annotated[str, typer.Option("--reason", help="Recorded in the log, for good.")]


def with_ledger(
    work: Callable[[Services], Awaitable[Result]], create: bool = False, changes: bool = False, upgrade: bool = False
) -> Result:
    """A command that may change the ledger first says which one it has found."""
    settings = load_settings()
    configure_logs("warning")

    async def run() -> Result:
        async with open_services(settings, create=create, upgrade=upgrade) as services:
            if create or changes or _takes_actor.get():
                name_ledger(services.log.ledger_id, services.mode, settings)
            result = await work(services)
            await _warn_if_stale(services.reader)
            return await services.reader.dated(result)

    return uvloop.run(run())


async def _warn_if_stale(reader: Reader) -> None:
    if reader.stale_at is not None and (since := await reader.behind_since(reader.stale_at)):
        age = span(utc_now() - since)
        warn(f"STALE: the reports stop at position {reader.stale_at:,}, {age} behind the log. {reader.obstacle or ''}")


def run_throwaway(main: Coroutine[None, None, Result]) -> Result:
    """However it is ended, it stops its processes and removes its files, as on Ctrl-C."""
    configure_logs("error")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    return asyncio.run(main)


def name_ledger(ledger_id: str, mode: str, settings: Settings) -> None:
    warn(f"Ledger {ledger_id} ({mode}), in {whereabouts(settings)}.")


def caller(name: str | None) -> Caller:
    return Caller(command_line_actor(system_user(), name))


def system_user() -> str:
    """Not from the environment, where anyone can put another's name."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name.partition("@")[0]
    except KeyError:  # as in a container that runs under any id
        return f"uid {os.geteuid()}"


def typed_time(option: str, text: str | None) -> datetime | None:
    return None if text is None else parse_time(option, text, local_zone(), utc_now())


async def each_page(read: Callable[[str | None], Awaitable[AnyPage]]) -> AsyncIterator[AnyPage]:
    yield (page := await read(None))
    while page.next_cursor:
        yield (page := await read(page.next_cursor))


async def all_pages(read: Callable[[str | None], Awaitable[AnyPage]]) -> AnyPage:
    first, *rest = [page async for page in each_page(read)]
    return first.model_copy(update={"data": [row for page in (first, *rest) for row in page.data], "next_cursor": None})


def whole_list(read: Callable[[Snapshot, int, str | None], Awaitable[AnyPage]]) -> AnyPage:
    async def work(services: Services) -> AnyPage:
        async with services.reader.snapshot() as snapshot:
            return await all_pages(lambda cursor: read(snapshot, MAX_LIMIT, cursor))

    return with_ledger(work)
