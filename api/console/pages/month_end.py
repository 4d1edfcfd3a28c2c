"""A month's end: reconcile, see the differences, read the statement, close, download."""

from datetime import datetime, timedelta

from api.console.guards import Pages
from api.console.request import ConsolePage, ConsoleRequest, link
from api.workflows.closing import Closing, close_books
from ledger.access.rules import Permission
from ledger.books.commands import AccountNames, Reopening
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

pages = Pages()

_DIFFERENCES_SHOWN = 20
_PACKAGES: tuple[Package, ...] = ("xero", "quickbooks")


@pages.page("/books/month-end")
async def month_end(visit: ConsoleRequest) -> ConsolePage:
    return await _standing(visit, "month_end.html", visit.text("month"))


async def _standing(visit: ConsoleRequest, template: str, name: str | None) -> ConsolePage:
    services, zone = visit.services, visit.zone
    kept = await read_bookkeeping(services.store)
    name = name or _month_to_close(visit, kept.closed_until)
    period, (start, end) = month(name, zone), month_bounds(name, visit.zone)
    has_ended = end <= visit.now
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
    return ConsolePage(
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


@pages.action("/books/{name}/reconcile", Permission.ADMINISTER)
async def reconcile(visit: ConsoleRequest, name: str) -> str:
    if (end := month_bounds(name, visit.zone)[1]) > visit.now:
        raise invalid("month", "has not ended yet")
    await requests.ask(visit.services.database, requests.ReconcileRequest(end, visit.key.name, again=True))
    return link("/books/month-end", month=name)


async def _close_form(visit: ConsoleRequest, name: str) -> ConsolePage:
    return await _standing(visit, "forms/close.html", name)


@pages.action("/books/{name}/close", Permission.ADMINISTER, _close_form)
async def close(visit: ConsoleRequest, name: str) -> str:
    request = parse(Closing, {"to": month_bounds(name, visit.zone)[1], "reason": visit.text("reason")})
    await close_books(visit.services, visit.caller, request, visit.zone)
    return link("/books/month-end", month=name)


async def _reopen_form(visit: ConsoleRequest, name: str) -> ConsolePage:
    start, _ = month_bounds(name, visit.zone)
    return ConsolePage("forms/reopen.html", month=name, title=f"{start.astimezone(visit.zone):%B %Y}")


@pages.action("/books/{name}/reopen", Permission.ADMINISTER, _reopen_form)
async def reopen(visit: ConsoleRequest, name: str) -> str:
    request = parse(Reopening, {"from": month_bounds(name, visit.zone)[0], "reason": visit.text("reason") or ""})
    await visit.services.bookkeeper.reopen(visit.caller, request)
    return link("/books/month-end", month=name)


async def _accounts_form(visit: ConsoleRequest) -> ConsolePage:
    package = visit.choice("format", _PACKAGES) or "xero"
    names = (await read_bookkeeping(visit.services.store)).names[package]
    return ConsolePage("forms/accounts.html", package=package, accounts=ACCOUNTS, names=names)


@pages.action("/books/accounts", Permission.ADMINISTER, _accounts_form)
async def name_accounts(visit: ConsoleRequest) -> str:
    if not (names := {account: name for account in ACCOUNTS if (name := visit.text(account))}):
        raise invalid("names", "must be given for at least one account")
    request = parse(AccountNames, {"format": visit.choice("format", _PACKAGES), "names": names})
    await visit.services.bookkeeper.name_accounts(visit.caller, request)
    return link("/books/month-end", month=visit.text("month"))


def _month_to_close(visit: ConsoleRequest, closed_until: datetime | None) -> str:
    """The first that is open, or the last that has ended."""
    last_month = month_around(visit.now, visit.zone)[0] - timedelta.resolution
    return f"{min(closed_until or last_month, last_month).astimezone(visit.zone):%Y-%m}"
