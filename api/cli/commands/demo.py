"""Seeing it work."""

import asyncio

import typer

from api.logs import configure_logs

app = typer.Typer()


@app.command(rich_help_panel="Run")
def demo() -> None:
    """Play a double-charge incident and its cleanup, on a throwaway ledger. Uses none of your settings."""
    from api.demo.incident import play_incident
    from api.demo.stage import open_stage

    async def play() -> None:
        async with open_stage() as stage:
            await play_incident(stage)

    configure_logs("error")
    asyncio.run(play())
