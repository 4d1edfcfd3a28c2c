"""A month's end: reconcile, see the differences, read the statement, close, download."""

from datetime import datetime, timedelta

from fastapi import Response

from api.console.guards import CanAdminister, CanRead, console_router, if_refused
from api.console.rendering import render
from api.console.request import ConsoleRequest, redirect
from api.workflows.closing import Closing, close_books
from ledger.books.requests import AccountNames, Reopening
from ledger.books.rules import ACCOUNTS
from ledger.books.streams import read_bookkeeping
from ledger.domain.events.books import BooksClosed, Package
from ledger.domain.refusals import invalid
from ledger.reconciling import requests
from ledger.reconciling.rules import DIFFERENCES
from ledger.service.requests import parse
from projections.books.open_months import last_run_of, read_open_months
from projections.books.periods import month, month_around, month_bounds
from projections.books.reconciliations import read_reconciliation
from projections.books.statement import DEDUCTED, read_statement
from projections.books.window import LINES

router = console_router()

_DIFFERENCES_SHOWN = 20
_PACKAGES: tuple[Package, ...] = ("xero", "quickbooks")


@router.get("/books/month-end")
async def month_end(console: CanRead) -> Response:
    return await _standing(console, "month_end.html", console.text("month"))


async def _standing(console: ConsoleRequest, template: str, name: str | None) -> Response:
    services, zone = console.services, console.zone
    kept = await read_bookkeeping(services.store)
    name = name or _month_to_close(console, kept.closed_until)
    period, (start, end) = month(name, zone), month_bounds(name, console.zone)
    has_ended = end <= console.now
    # Read first, so that a request which ends meanwhile has left its results.
    request = await requests.read_request(services.database, end)
    async with services.reader.snapshot() as snapshot:
        report = await read_statement(snapshot, period)
        is_due = has_ended and not report.closed
        months = await read_open_months(snapshot, kept, end, zone, services.settings.adopt) if is_due else []
        last_run = await last_run_of(snapshot, start, end)
    closes = await services.store.read_log(report.position - 1, 1) if report.closed else []
    close = next(((recorded, recorded.decode()) for recorded in closes), None)
    is_run_later = bool(close and last_run and last_run.position >= report.position)
    if close and isinstance(close[1], BooksClosed) and close[1].unreconciled and not is_run_later:
        last_run = None  # it may not have seen what was closed
    differing = [
        await read_reconciliation(services.database, run.id, None, _DIFFERENCES_SHOWN)
        for run in ([last_run] if report.closed else [one.run for one in months])
        if run and run.differences
    ]
    return await render(
        console,
        template,
        period=period,
        month=period.month,
        title=f"{start.astimezone(zone):%B %Y}",
        has_ended=has_ended,
        report=report,
        months=months,
        is_reconciled=bool(months) and all(one.run for one in months),
        is_reconciling=is_due and request is not None and not request.failure,
        failure=request.failure if request and is_due else None,
        last_run=last_run,
        differences=[row for run in differing for row in run.data if row.outcome in DIFFERENCES],
        differing=differing,
        close=close,
        is_run_later=is_run_later,
        has_xero_codes=bool(kept.names["xero"]),
        lines=LINES,
        deducted=DEDUCTED,
    )


@router.post("/books/{name}/reconcile")
async def reconcile(console: CanAdminister, name: str) -> Response:
    if (end := month_bounds(name, console.zone)[1]) > console.now:
        raise invalid("month", "has not ended yet")
    await requests.ask(console.services.database, requests.ReconcileRequest(end, console.key.name, again=True))
    return redirect("/books/month-end", month=name)


@router.get("/books/{name}/close")
async def close_form(console: CanAdminister, name: str) -> Response:
    return await _standing(console, "forms/close.html", name)


@router.post("/books/{name}/close", dependencies=[if_refused(close_form)])
async def close(console: CanAdminister, name: str) -> Response:
    request = parse(Closing, {"to": month_bounds(name, console.zone)[1], "reason": console.text("reason")})
    await close_books(console.services, console.caller, request, console.zone)
    return redirect("/books/month-end", month=name)


@router.get("/books/{name}/reopen")
async def reopen_form(console: CanAdminister, name: str) -> Response:
    start, _ = month_bounds(name, console.zone)
    return await render(console, "forms/reopen.html", month=name, title=f"{start.astimezone(console.zone):%B %Y}")


@router.post("/books/{name}/reopen", dependencies=[if_refused(reopen_form)])
async def reopen(console: CanAdminister, name: str) -> Response:
    request = parse(Reopening, {"from": month_bounds(name, console.zone)[0], "reason": console.text("reason") or ""})
    await console.services.bookkeeper.reopen(console.caller, request)
    return redirect("/books/month-end", month=name)


@router.get("/books/accounts")
async def accounts_form(console: CanAdminister) -> Response:
    package = console.choice("format", _PACKAGES) or "xero"
    names = (await read_bookkeeping(console.services.store)).names[package]
    return await render(console, "forms/accounts.html", package=package, accounts=ACCOUNTS, names=names)


@router.post("/books/accounts", dependencies=[if_refused(accounts_form)])
async def name_accounts(console: CanAdminister) -> Response:
    if not (names := {account: name for account in ACCOUNTS if (name := console.text(account))}):
        raise invalid("names", "must be given for at least one account")
    request = parse(AccountNames, {"format": console.choice("format", _PACKAGES), "names": names})
    await console.services.bookkeeper.name_accounts(console.caller, request)
    return redirect("/books/month-end", month=console.text("month"))


def _month_to_close(console: ConsoleRequest, closed_until: datetime | None) -> str:
    """The first that is open, or the last that has ended."""
    last_month = month_around(console.now, console.zone)[0] - timedelta.resolution
    return f"{min(closed_until or last_month, last_month).astimezone(console.zone):%Y-%m}"
