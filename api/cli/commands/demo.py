"""Seeing it work."""

from typing import Annotated

import typer

from api.cli.running import run_throwaway

app = typer.Typer()


@app.command(rich_help_panel="Run")
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then leave the console open on the demo's data.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For --serve.")] = 8000,
) -> None:
    """Play a double-charge incident and its cleanup, on a throwaway ledger. Uses none of your settings."""
    # Imported here because other commands have no use for them.
    from api.demo.cleanup import play_cleanup
    from api.demo.console import leave_console_open
    from api.demo.incident import play_incident
    from api.demo.stage import open_stage

    async def play() -> None:
        async with open_stage() as stage:
            await play_incident(stage, port if serve else 0)
            await play_cleanup(stage)
            if serve:
                await leave_console_open(stage, port)

    run_throwaway(play())
