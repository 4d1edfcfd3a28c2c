"""Keeping the books: the opening balance, closing periods, and the names of accounts."""

import sys
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from api.cli.cuts_and_periods import Zone, typed_period, typed_zone
from api.cli.output import print_view, progress_bar, say, when
from api.cli.running import Actor, AsJson, caller, with_ledger
from api.presenting.display import amounts_meant, money, parse_currency, parse_time
from api.presenting.journal.export import read_names
from api.presenting.labels import spelled_out
from api.wiring import Services
from api.workflows.closing import Closing, close_books
from ledger.books.requests import AccountNames, OpeningBalance, Reopening
from ledger.books.streams import read_bookkeeping
from ledger.books.views import BooksView, books_view
from ledger.domain.events.books import Package
from ledger.domain.money import major_units
from ledger.domain.refusals import invalid
from ledger.reconciling.requests import ReconcileRequest
from ledger.service.requests import parse
from ledger.service.runner import Answer, utc_now
from projections.engine.reader import MAX_LIMIT

app = typer.Typer(invoke_without_command=True)

Month = Annotated[str | None, typer.Argument(metavar="[MONTH]", help="Such as 2026-11.")]


@app.callback()
def show_books(context: typer.Context, as_json: AsJson = False) -> None:
    """Show or set the opening balance, the closed periods and the names of accounts."""
    if not context.invoked_subcommand:
        print_view(books_view(with_ledger(lambda services: read_bookkeeping(services.store))), as_json, _print)


@app.command()
def opening(
    amount: Annotated[str, typer.Option(metavar="12500.00", help="Available and pending together.")],
    currency: Annotated[str, typer.Option(metavar="CODE")],
    at: Annotated[str, typer.Option(metavar="TIME", help="Such as 2026-12-01, for the start of that day.")],
    zone: Zone = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Say what the provider held at a past time."""
    code = parse_currency("--currency", currency) or ""
    moment = parse_time("--at", at, typed_zone(zone), utc_now())
    request = parse(OpeningBalance, {"amount": _minor_units(amount, code), "currency": code, "at": moment})
    _change(lambda s: s.bookkeeper.set_opening(caller(actor), request), as_json)


@app.command()
def close(
    month: Month = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Close everything before this.")] = None,
    reason: Annotated[str | None, typer.Option(help="Needed with differences, or if it cannot be reconciled.")] = None,
    zone: Zone = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Reconcile and record a month, and all that are open before it, then make their figures final."""
    from api.workflows.reconcile import reconcile_months  # no other command here needs the processor

    period, who = typed_period(month, None, end, zone), caller(actor)
    if period.end is None:
        raise invalid("MONTH", "or --to is required")
    request = parse(Closing, {"to": period.end, "reason": reason})

    async def work(services: Services) -> Answer:
        services.bookkeeper.require_past("to", request.end)
        with progress_bar("Reconciling") as progress:
            asked = ReconcileRequest(request.end, who.actor, again=False)
            failure = await reconcile_months(services, asked, period.zone, lambda n: progress(n, n + MAX_LIMIT))
        return await close_books(services, who, request, period.zone, failure)

    _change(work, as_json)


@app.command()
def reopen(
    reason: Annotated[str, typer.Option()],
    month: Month = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Reopen from this time on.")] = None,
    zone: Zone = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Undo the close of a month, and of all after it."""
    if (since := typed_period(month, start, None, zone).start) is None:
        raise invalid("MONTH", "or --from is required")
    _change(lambda s: s.bookkeeper.reopen(caller(actor), parse(Reopening, {"from": since, "reason": reason})), as_json)


@app.command()
def accounts(
    pairs: Annotated[list[str], typer.Argument(metavar="ACCOUNT=NAME...", help="Such as sales=200 fees=404.")],
    package: Annotated[Package, typer.Option("--format")],
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Store the names or codes that journals use for the accounts."""
    request = AccountNames(format=package, names=read_names("ACCOUNT=NAME", pairs, package))
    _change(lambda s: s.bookkeeper.name_accounts(caller(actor), request), as_json)


def _minor_units(text: str, currency: str) -> int:
    """A program writes its decimals after a point, so only a person at a terminal is asked about one."""
    amount, *other = amounts_meant("--amount", text.strip(), currency)
    if not other or ("." in text and not sys.stdin.isatty()):
        return amount
    small, large = (spelled_out(each, currency) for each in (amount, *other))
    if sys.stdin.isatty() and typer.confirm(f"Do you mean {small}, and not {large}?", err=True):
        return amount
    spellings = f"Write {major_units(amount, currency)} or {major_units(other[0], currency)}"
    raise invalid("--amount", f"could be {small} or {large}. {spellings}")


def _change(command: Callable[[Services], Awaitable[Answer]], as_json: bool) -> None:
    print_view(with_ledger(command).view_as(BooksView), as_json, _print)


def _print(view: BooksView) -> None:
    say(f"Closed until {when(view.closed_until)}." if view.closed_until else "No period is closed.")
    for given in view.opening_balances:
        say(f"Opening balance: {money(given.amount, given.currency)} at {when(given.at)}.")
    for package, names in view.account_names.items():
        say(f"Accounts for {package}: {', '.join(f'{account}={name}' for account, name in names.items())}")
