"""Leaving the console open on the demo's data."""

from api.cli.output import heading, say
from api.console.sessions import sign_in_link
from api.demo.stage import Stage
from api.settings import reveal


async def leave_console_open(stage: Stage, port: int) -> None:
    heading("The console is open until Ctrl-C, which also deletes the demo's ledger")
    say(f"Sign in once: {await sign_in_link(stage.services, f'http://127.0.0.1:{port}')}")
    say(f"Or with this admin key: {reveal(stage.services.settings.admin_key)}")
    await stage.keep_serving()
