"""Backing up and restoring the embedded database."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import print_json, progress_bar, say, say_or_json, when
from api.cli.running import Actor, AsJson, caller, name_ledger
from api.runtime.logs import configure_logs
from api.settings import load_settings
from api.workflows import backups

app = typer.Typer()


@app.command(rich_help_panel="Data")
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or a folder to make a dated one in.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Copy the embedded database to a file. Safe while charges flow."""
    settings = load_settings()
    with progress_bar("Backing up"):
        made = backups.back_up(settings, file)
    key = "ONCELEDGER_SECRET_KEY" if settings.secret_key else settings.secret_key_file
    say_or_json(
        made,
        as_json,
        f"Wrote {made.file} ({made.bytes:,} bytes), up to position {made.position:,}.",
        "It holds email addresses. Keep it safe, and on another machine.",
        f"It leaves out the secret key, which webhooks to your shop need after a restore. Keep that apart: {key}",
    )


@app.command(rich_help_panel="Data")
def restore(
    file: Annotated[Path, typer.Argument(help="What `onceledger backup` wrote.")],
    replace: Annotated[bool, typer.Option("--replace", help="Set an existing ledger aside. It is kept.")] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Restore the embedded database from a backup, and leave it paused."""
    settings = load_settings()
    configure_logs("warning")
    with progress_bar("Restoring") as progress:
        restored = backups.restore(settings, file, caller(actor), replace, progress)
    name_ledger(restored.ledger, restored.mode, settings)
    if as_json:
        print_json(restored)
        return
    say(f"Restored {restored.ledger} to position {restored.position:,}, recorded at {when(restored.last_event_at)}.")
    if restored.replaced:
        say(f"The ledger that was here is now in {restored.replaced}. Delete that once you no longer need it.")
    if carried := restored.carried_over:
        counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in carried)
        say(f"Carried over from it: {counts}.")
    else:
        say(f"Nothing was carried over from an earlier ledger. {restored.not_carried_over or 'There was none here.'}")
        say("Repeat any key revocations, erasures, changes to endpoints and cancellations made since the backup.")
    say()
    say("Charges and refunds are paused. `onceledger resume` catches up with the provider, and then lifts the pause.")
