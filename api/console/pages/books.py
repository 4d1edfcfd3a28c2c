"""The statement and the postings behind it, balances at any moment, the journal, and reconciliations."""

from fastapi import Response

from api.console.guards import CanRead, console_router
from api.console.rendering import render
from api.console.request import PAGE_SIZE, ConsoleRequest
from api.presenting.display import parse_currency
from api.presenting.journal.download import journal_response
from api.presenting.journal.export import Format, JournalRequest
from ledger.books.streams import read_bookkeeping
from ledger.reconciling.rules import OUTCOMES
from projections.books.listing import PostingFilter, list_postings
from projections.books.open_months import last_run_of
from projections.books.periods import Period, choose_period
from projections.books.reconciliations import list_reconciliations, read_reconciliation
from projections.books.report import read_balances
from projections.books.statement import DEDUCTED, read_statement
from projections.books.window import LINES
from projections.engine.cuts import resolve_cut

router = console_router()

_ROWS_A_PAGE = 50
_JOURNAL_FORMATS: tuple[Format, ...] = ("csv", "xero", "quickbooks", "beancount")


@router.get("/books")
async def statement(console: CanRead) -> Response:
    period, cut = _period(console), await _cut(console)
    async with console.services.reader.snapshot(at_least=cut) as snapshot:
        found = await read_statement(snapshot, period, None, cut)
        run = await last_run_of(snapshot, period.start, period.end) if period.start and period.end else None
    has_xero_codes = bool((await read_bookkeeping(console.services.store)).names["xero"])
    return await render(
        console,
        "statement.html",
        report=found,
        period=period,
        last_run=run,
        has_xero_codes=has_xero_codes,
        lines=LINES,
        deducted=DEDUCTED,
    )


@router.get("/books/postings")
async def postings(console: CanRead) -> Response:
    wanted = PostingFilter(_period(console), _currency(console), console.choice("line", LINES), await _cut(console))
    async with console.services.reader.snapshot(at_least=wanted.cut) as snapshot:
        found = await list_postings(snapshot, wanted, _ROWS_A_PAGE, console.text("cursor"))
        figures = await read_statement(snapshot, wanted.period, wanted.currency, found.position)
    return await render(
        console, "postings.html", report=found, period=wanted.period, figures=figures.data, deducted=DEDUCTED
    )


@router.get("/books/journal")
async def journal(console: CanRead) -> Response:
    form = console.choice("format", _JOURNAL_FORMATS) or _JOURNAL_FORMATS[0]
    request = JournalRequest(
        _period(console), form, _currency(console), cut=await _cut(console), draft=bool(console.text("draft"))
    )
    return await journal_response(console.services, request, for_a_browser=True)


@router.get("/books/balances")
async def balances(console: CanRead) -> Response:
    end, cut = console.time("to"), await _cut(console)
    async with console.services.reader.snapshot(at_least=cut) as snapshot:
        return await render(console, "balances.html", report=await read_balances(snapshot, cut, end), end=end)


@router.get("/books/reconciliations")
async def reconciliations(console: CanRead) -> Response:
    found = await list_reconciliations(console.services.database, PAGE_SIZE, console.text("cursor"))
    return await render(console, "reconciliations.html", runs=found)


@router.get("/books/reconciliations/{run_id}")
async def reconciliation(console: CanRead, run_id: str) -> Response:
    outcome, cursor = console.choice("outcome", OUTCOMES), console.text("cursor")
    found = await read_reconciliation(console.services.database, run_id, outcome, _ROWS_A_PAGE, cursor)
    return await render(console, "reconciliation.html", run=found, outcome=outcome)


def _period(console: ConsoleRequest) -> Period:
    """This month, unless something else is asked for."""
    start, end = console.time("from"), console.time("to")
    this_month = None if start or end else f"{console.now.astimezone(console.zone):%Y-%m}"
    return choose_period(console.text("month") or this_month, start, end, console.zone)


def _currency(console: ConsoleRequest) -> str | None:
    return parse_currency("currency", console.text("currency"))


async def _cut(console: ConsoleRequest) -> int | None:
    return await resolve_cut(console.services.store, console.number("at_position"), console.time("as_of"))
