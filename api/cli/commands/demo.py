"""Seeing it work."""

import asyncio
import signal
import sys
from typing import Annotated

import typer

from api.runtime.logs import configure_logs

app = typer.Typer()


@app.command(rich_help_panel="Run")
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then leave the console open on the demo's data.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For --serve.")] = 8000,
) -> None:
    """Play a double-charge incident and its cleanup, on a throwaway ledger. Uses none of your settings."""
    # Imported here because they load the stripe package, which other commands have no use for.
    from api.demo.cleanup import play_cleanup
    from api.demo.console import serve_console
    from api.demo.incident import play_incident
    from api.demo.stage import open_stage

    async def play() -> None:
        async with open_stage() as stage:
            await play_incident(stage)
            await play_cleanup(stage)
            if serve:
                await serve_console(stage, port)

    configure_logs("error")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # However it is ended, the demo stops its processes and removes its files, as on Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    asyncio.run(play())
