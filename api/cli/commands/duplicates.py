"""Finding duplicates, in the ledger or in an export, and importing an export."""

import fcntl
import gc
import io
import sys
import termios
from collections import Counter
from pathlib import Path
from typing import Annotated, cast

import typer

from api.cli.duplicates_output import groups_to_show, print_duplicates, print_pending
from api.cli.output import print_csv, print_json, print_table, print_view, progress_bar, say, warn
from api.cli.running import Actor, AsCsv, AsJson, From, To, caller, typed_time, with_ledger
from api.presenting.display import money
from api.presenting.labels import count
from api.settings import load_settings
from api.wiring import Services
from ledger.domain.refusals import invalid
from ledger.payments.importing import ImportResult, import_charges
from ledger.providers.registry import DateOrder, DecimalMark, Export, Unit
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.candidates import count_being_refunded, count_captured
from projections.duplicates.files import json_pieces, pending_json, report_on
from projections.duplicates.report import emails_of, list_duplicates, live_findings, live_groups, pending_groups
from projections.duplicates.rules import (
    CONFIDENCES,
    MAX_WINDOW_SECONDS,
    Confidence,
    DuplicateFilter,
)
from projections.duplicates.summary import csv_rows, totals_of, void_cautions

app = typer.Typer()

_READING = "Reading the file"
_FILE_HELP = "A payments export from Stripe's dashboard, as CSV or a workbook. - is standard input."

ReferenceColumn = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The column that names the order. By default metadata like order_id, else Invoice ID.",
        rich_help_panel=_READING,
    ),
]
Dates = Annotated[
    DateOrder | None,
    typer.Option(help="Day or month first in 09/12/2026, if the file does not show it.", rich_help_panel=_READING),
]
Decimals = Annotated[
    DecimalMark | None,
    typer.Option(help="The decimal mark, if the file does not show it.", rich_help_panel=_READING),
]
Units = Annotated[
    Unit | None,
    typer.Option(help="Whether 4999 is 49.99 (minor), if the file does not show it.", rich_help_panel=_READING),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Such as cp1252 or utf-16.", rich_help_panel=_READING)]


class ImportReport(ImportResult):
    dry_run: bool
    rows: int
    skipped: dict[str, int]
    cautions: list[str]


@app.command(rich_help_panel="Incident")
def duplicates(
    file: Annotated[Path | None, typer.Argument(help=f"{_FILE_HELP} Without one, the ledger is read.")] = None,
    start: From = None,
    end: To = None,
    window: Annotated[
        int,
        typer.Option(min=0, max=MAX_WINDOW_SECONDS, metavar="SECONDS", help="How close one payer's charges must be."),
    ] = DEFAULT_WINDOW_SECONDS,
    confidence: Annotated[
        list[str] | None, typer.Option(metavar="GRADE", help="certain, likely or possible. Join several with commas.")
    ] = None,
    look_alikes: Annotated[
        bool, typer.Option("--look-alikes", help="Of the possible ones, only those alike in all but the reference.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if any is listed, or if the refund of one has not been made yet.")
    ] = False,
    limit: Annotated[int, typer.Option(min=0, help="Groups to list. --csv and --json always have all.")] = 20,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    reference_column: ReferenceColumn = None,
    date_order: Dates = None,
    decimal_mark: Decimals = None,
    amounts: Units = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Find double charges. With a file, it needs no database and no set-up."""
    period = typed_time("--from", start), typed_time("--to", end)
    wanted = DuplicateFilter(*period, window, _grades(confidence), look_alikes)
    if file:
        export = _export(file, reference_column, date_order, decimal_mark, amounts, encoding, lenient=True)
        listed, unrefunded = _report_on_file(export, wanted, limit, as_json, as_csv), 0
    else:
        _report_on_ledger(wanted, limit, as_json, as_csv)
        listed, unrefunded = with_ledger(lambda services: _left_to_do(services, wanted)) if check else (0, 0)
    if check and (listed or unrefunded):
        warn(f"The check failed: {count(listed, 'group')} listed, and {count(unrefunded, 'refund')} not made yet.")
        raise typer.Exit(1)


@app.command("import", rich_help_panel="Incident")
def import_export(
    file: Annotated[Path, typer.Argument(help=_FILE_HELP)],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be added, and add nothing.")] = False,
    actor: Actor = None,
    as_json: AsJson = False,
    reference_column: ReferenceColumn = None,
    date_order: Dates = None,
    decimal_mark: Decimals = None,
    amounts: Units = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Record an export's charges as history. It calls no provider, and is safe to run twice."""
    who = caller(actor)
    export = _export(file, reference_column, date_order, decimal_mark, amounts, encoding)
    with progress_bar("Reading") as progress:
        rows = list(export.charges(progress))
    # The rows last until the end, and the collector need not walk them again and again.
    gc.freeze()

    async def work(services: Services) -> ImportResult:
        if (other := {"live": "test", "test": "live"}.get(services.mode)) in export.modes:
            raise invalid(export.name, f"holds {other} payments, and this is a {services.mode} ledger")
        with progress_bar("Checking" if dry_run else "Importing") as progress:
            imported = await import_charges(services.log, who.actor, rows, dry_run, progress)
        if not dry_run:
            await services.bookkeeper.keep_openings(who)
        return imported

    result = dict(with_ledger(work, create=True))
    report = ImportReport(**result, dry_run=dry_run, rows=export.rows, skipped=export.skipped, cautions=export.cautions)
    print_view(report, as_json, _print_import)


def _grades(typed: list[str] | None) -> list[Confidence]:
    grades = [grade.strip().lower() for text in typed or CONFIDENCES for grade in text.split(",")]
    if not set(grades) <= set(CONFIDENCES):
        raise invalid("--confidence", f"must be among {', '.join(CONFIDENCES)}")
    return cast(list[Confidence], grades)


def _export(
    file: Path,
    reference_column: str | None,
    date_order: DateOrder | None,
    decimal_mark: DecimalMark | None,
    unit: Unit | None,
    encoding: str,
    lenient: bool = False,
) -> Export:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise invalid("--encoding", f"{encoding!r} is not the name of an encoding") from None
    reference_column = reference_column or load_settings().reference_key
    return Export(file, reference_column, date_order, decimal_mark, encoding, lenient, unit)


def _report_on_ledger(wanted: DuplicateFilter, limit: int, as_json: bool, as_csv: bool) -> None:
    # A script's own input may be waiting there, so it is never read unasked.
    if is_fed := _is_input_waiting():
        warn("Standard input was not read. To check an export from there: onceledger duplicates -")

    async def work(services: Services) -> None:
        async with services.reader.snapshot(timeout_seconds=None) as snapshot:
            if as_json:
                print_json(await services.reader.dated(await list_duplicates(snapshot, wanted, limit=None)))
                return
            charges = await count_captured(snapshot)
            found = await live_findings(snapshot, wanted.window_seconds)
            groups, pending = wanted.select(found.groups), wanted.select(await pending_groups(snapshot))
            shown = groups if as_csv else groups_to_show(groups, limit)
            emails = await emails_of(snapshot, shown + pending[:limit])
        reading = [f"Read {count(charges, 'captured charge')} in the {services.mode} ledger."]
        reading += void_cautions(found.void_references)
        if as_csv:
            print_csv(csv_rows(groups, emails.get))
            warn(*reading, *_unlisted(len(pending)))
            return
        if is_fed and not charges:
            raise invalid("FILE", "is not given, and the ledger holds no captured charge to check")
        say(*reading)
        if charges:
            print_duplicates(groups, shown, emails.get)
        else:
            say("There is nothing to check. To check an export: onceledger duplicates FILE")
        print_pending(pending, limit, emails.get)

    with_ledger(work)


async def _left_to_do(services: Services, wanted: DuplicateFilter) -> tuple[int, int]:
    """The groups that are listed, paid or not, and the charges whose refund is only promised."""
    async with services.reader.snapshot(timeout_seconds=None, at_least=await services.store.head()) as snapshot:
        listed = await live_groups(snapshot, wanted) + wanted.select(await pending_groups(snapshot))
        return len(listed), await count_being_refunded(snapshot, wanted.start, wanted.end)


def _is_input_waiting() -> bool:
    try:
        return not sys.stdin.isatty() and any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    except (AttributeError, OSError, ValueError):  # closed, or something like /dev/null
        return False


def _report_on_file(export: Export, wanted: DuplicateFilter, limit: int, as_json: bool, as_csv: bool) -> int:
    """Returns how many groups it has."""
    # Millions of tuples and no cycles: looking for garbage would take longer than the report.
    gc.disable()
    with progress_bar("Reading") as progress:
        report = report_on(export.charges(progress), wanted)
    groups, skipped, cautions = report.groups, report.skipped + export.skipped, export.cautions + report.cautions
    if as_json:
        facts = {"rows": export.rows, "charges": report.charges, "skipped": skipped, "cautions": cautions}
        totals = [total.model_dump() for total in totals_of(groups)]
        pending = {"pending": pending_json(report), "pending_count": len(report.pending)}
        sys.stdout.buffer.writelines(json_pieces(groups, {"totals": totals, **pending, **facts}))
    elif as_csv:
        print_csv(csv_rows(groups, str))
        warn(*_reading(export.rows, skipped, cautions), *_unlisted(len(report.pending)))
    else:
        say(*_reading(export.rows, skipped, cautions))
        if report.charges:
            print_duplicates(groups, groups_to_show(groups, limit), str)
        else:
            say("None of them is a captured charge.")
        print_pending(report.pending, limit, str)
    return len(groups) + len(report.pending)


def _reading(rows: int, skipped: Counter[str], cautions: list[str]) -> list[str]:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in sorted(skipped.items()))
    return [
        f"Read {count(rows, 'row')}" + (f" and skipped {skipped.total():,}: {reasons}." if skipped else "."),
        *cautions,
    ]


def _unlisted(pending: int) -> list[str]:
    return [f"Not yet paid twice, and so in no row: {count(pending, 'order')}. See them without --csv."] * bool(pending)


def _print_import(report: ImportReport) -> None:
    say(*_reading(report.rows, Counter(report.skipped), report.cautions))
    verb = "Would import" if report.dry_run else "Imported"
    say(f"{verb} {count(report.imported, 'charge')}; {report.updated:,} updated, {report.unchanged:,} already known.")
    if report.totals:
        rows = ((t.currency, money(t.charged, t.currency), money(t.refunded, t.currency)) for t in report.totals)
        print_table(("Added", "Charged", "Refunded"), rows, numbers=("Charged", "Refunded"))
    if report.unprotected:
        say(
            f"The ledger already holds {count(report.unprotected, 'charge')} under another reference or none. "
            "A reference cannot be changed, so the file's is not protected from a new charge."
        )
    if report.dry_run:
        say("Nothing was recorded.")
