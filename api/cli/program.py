"""The commands as one program. Exit 0 is success, 1 a failed check or failed surroundings, and 2 bad input."""

import sys

import typer
from sqlalchemy.exc import DBAPIError

from api.cli.commands import (
    audit,
    backup,
    bookkeeping,
    books,
    charges,
    check_provider,
    cleanups,
    controls,
    customer,
    demo,
    dismissals,
    duplicates,
    erase,
    guard,
    keys,
    lists,
    reconcile,
    service,
    webhooks,
)
from api.settings import BadSetting
from ledger.domain.refusals import Refusal
from ledger.store.database import DatabaseUnavailable
from ledger.store.schema import UnusableDatabase
from projections.engine.reader import describe_failure

app = typer.Typer(
    help="Charges each order once, and can show afterwards what happened.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _subject in (
    demo,
    service,
    check_provider,
    charges,
    lists,
    controls,
    duplicates,
    books,
    reconcile,
    audit,
    backup,
    erase,
):
    app.add_typer(_subject.app)
app.add_typer(keys.app, name="keys", rich_help_panel="Run")
app.add_typer(guard.app, name="guard", rich_help_panel="Run")
app.add_typer(webhooks.app, name="webhooks", rich_help_panel="Run")
app.add_typer(dismissals.app, name="dismissals", rich_help_panel="Incident")
app.add_typer(cleanups.app, name="cleanup", rich_help_panel="Incident")
app.add_typer(customer.app, name="customer", rich_help_panel="Data")
app.add_typer(bookkeeping.app, name="books", rich_help_panel="Books")


def run() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="onceledger")
    except DatabaseUnavailable as outage:
        _fail(1, f"The database is away or read-only ({outage.cause}). Check ONCELEDGER_DATABASE_URL.")
    except DBAPIError as error:
        _fail(1, describe_failure(error))
    except Refusal as refusal:
        _fail(1 if refusal.code.is_temporary else 2, refusal.detail)
    except (BadSetting, UnusableDatabase) as error:
        _fail(2, str(error))
    except OSError as error:
        _fail(2, f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(exit_code: int, message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)
