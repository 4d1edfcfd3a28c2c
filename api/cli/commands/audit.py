"""Exporting, proving and replaying the log. None of these commands changes the ledger, or even migrates it."""

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
import uvloop

from api.cli.audit_output import print_steps, print_verification
from api.cli.commands.books import print_balances
from api.cli.cuts_and_periods import AsOf, AtPosition
from api.cli.output import print_view, progress_bar, say_or_json, warn
from api.cli.running import AsJson, Result, typed_time
from api.settings import load_settings
from api.wiring import database_url, no_ledger
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import storable
from ledger.store.database import Database
from ledger.store.inspection import holds_ledger
from ledger.store.postgres import PostgresStore
from ledger.store.schema import UnusableDatabase, is_migrated
from projections.audit import replay as replaying
from projections.audit.checkpoints import read_checkpoints, take_checkpoint
from projections.audit.export import export as exported
from projections.audit.faults import Fault
from projections.audit.verify import verify_database, verify_file
from projections.engine.rebuild import Progress

app = typer.Typer()

ExportFile = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="An export, or - for standard input. No database is needed for it."),
]


@app.command(rich_help_panel="Audit")
def export(at_position: AtPosition = None, as_of: AsOf = None) -> None:
    """Write the log to standard output, as JSON Lines."""
    moment = typed_time("--as-of", as_of)

    async def work(store: PostgresStore, progress: Progress) -> str:
        last = await take_checkpoint(store, at_position, moment)
        async for lines in exported(store.database, last.position, progress):
            sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()
        return f"Exported the log up to position {last.position}, whose hash is {last.hash}."

    warn(_on_database("Exporting", work))


@app.command(rich_help_panel="Audit")
def checkpoint(at_position: AtPosition = None, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Print the log's last position and hash on one line, to keep where its administrator cannot reach."""
    moment = typed_time("--as-of", as_of)
    taken = _on_database("Reading", lambda store, _: take_checkpoint(store, at_position, moment))
    say_or_json(taken, as_json, taken.model_dump_json())


@app.command(rich_help_panel="Audit")
def verify(
    file: ExportFile = None,
    checkpoint_files: Annotated[
        list[Path] | None,
        typer.Option("--checkpoint", metavar="FILE", help="Checkpoints that the log must hold. May be repeated."),
    ] = None,
    chain_only: Annotated[
        bool, typer.Option("--chain-only", help="Only positions, hashes and checkpoints: many times quicker.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the hash chain, the rules and the projections. Exit 1 names the first bad position."""
    kept = [found for path in checkpoint_files or () for found in read_checkpoints(path)]
    if file:
        result = _on_file("Verifying", file, lambda opened, progress: verify_file(opened, kept, chain_only, progress))
    else:
        result = _on_database("Verifying", lambda store, progress: verify_database(store, kept, chain_only, progress))
    print_view(result, as_json, print_verification)
    if not result.ok:
        raise typer.Exit(1)


@app.command(rich_help_panel="Audit")
def replay(
    file: ExportFile = None,
    at_position: AtPosition = None,
    as_of: AsOf = None,
    charge: Annotated[
        str | None, typer.Option(metavar="ID_OR_REFERENCE", help="Show this charge after each of its events instead.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fold the log up to a position or time, and show the balances then."""
    cut = replaying.Cut(at_position, typed_time("--as-of", as_of))
    if charge is None:
        if file:
            sums = _on_file("Replaying", file, lambda opened, tell: replaying.balances_in_file(opened, cut, tell))
        else:
            sums = _on_database("Replaying", lambda store, tell: replaying.balances_in_database(store, cut, tell))
        print_view(sums, as_json, print_balances)
        return
    name = storable(charge)
    if file:
        steps = _on_file("Replaying", file, lambda opened, tell: replaying.steps_in_file(opened, name, cut, tell))
    else:
        steps = _on_database("Replaying", lambda store, _: replaying.steps_in_database(store, name, cut))
    print_view(steps, as_json, print_steps)


def _on_database(label: str, work: Callable[[PostgresStore, Progress], Awaitable[Result]]) -> Result:
    async def run(database: Database, progress: Progress) -> Result:
        try:
            if not await holds_ledger(database):
                raise no_ledger(load_settings())
            if not await is_migrated(database):
                raise UnusableDatabase("This ledger has an earlier format. Run `onceledger migrate` first.")
            return await work(PostgresStore(database), progress)
        finally:
            await database.close()

    with database_url(load_settings()) as url, _long_pass(label) as progress:
        return uvloop.run(run(Database(url), progress))


def _on_file(label: str, path: Path, work: Callable[[BinaryIO, Progress], Awaitable[Result]]) -> Result:
    async def run(file: BinaryIO, progress: Progress) -> Result:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        return await work(file, lambda position, _: progress(file.tell() if size else position, size))

    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file, _long_pass(label) as progress:
        return uvloop.run(run(file, progress))


@contextmanager
def _long_pass(label: str) -> Iterator[Progress]:
    try:
        with progress_bar(label) as progress:
            yield progress
    except Fault as fault:
        raise Refusal(Code.INTERNAL_ERROR, f"The log is not sound. {fault}") from None
