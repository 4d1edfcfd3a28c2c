"""The statement and the postings behind it, balances at any moment, the journal, and reconciliations."""

from starlette.responses import Response

from api.console.guards import Pages
from api.console.request import PAGE_SIZE, ConsolePage, ConsoleRequest
from api.presenting.journal.download import journal_response
from api.presenting.journal.export import Format, JournalRequest
from ledger.books.streams import read_bookkeeping
from ledger.domain.money import EXPONENTS
from ledger.domain.refusals import invalid
from ledger.reconciling.rules import OUTCOMES
from projections.books.listing import PostingFilter, list_postings
from projections.books.open_months import last_run_of
from projections.books.periods import Period, choose_period
from projections.books.reconciliations import list_reconciliations, read_reconciliation
from projections.books.report import read_balances
from projections.books.statement import DEDUCTED, read_statement
from projections.books.window import LINES
from projections.engine.cuts import resolve_cut

pages = Pages()

_ROWS_A_PAGE = 50
_JOURNAL_FORMATS: tuple[Format, ...] = ("csv", "xero", "quickbooks", "beancount")


@pages.page("/books")
async def statement(visit: ConsoleRequest) -> ConsolePage:
    period, cut = _period(visit), await _cut(visit)
    async with visit.services.reader.snapshot(at_least=cut) as snapshot:
        found = await read_statement(snapshot, period, None, cut)
        run = await last_run_of(snapshot, period.start, period.end) if period.start and period.end else None
    has_xero_codes = bool((await read_bookkeeping(visit.services.store)).names["xero"])
    return ConsolePage(
        "statement.html",
        report=found,
        period=period,
        last_run=run,
        has_xero_codes=has_xero_codes,
        lines=LINES,
        deducted=DEDUCTED,
    )


@pages.page("/books/postings")
async def postings(visit: ConsoleRequest) -> ConsolePage:
    wanted = PostingFilter(_period(visit), _currency(visit), visit.choice("line", LINES), await _cut(visit))
    async with visit.services.reader.snapshot(at_least=wanted.cut) as snapshot:
        found = await list_postings(snapshot, wanted, _ROWS_A_PAGE, visit.text("cursor"))
        figures = await read_statement(snapshot, wanted.period, wanted.currency, found.position)
    return ConsolePage("postings.html", report=found, period=wanted.period, figures=figures.data, deducted=DEDUCTED)


@pages.page("/books/journal")
async def journal(visit: ConsoleRequest) -> Response:
    form = visit.choice("format", _JOURNAL_FORMATS) or _JOURNAL_FORMATS[0]
    request = JournalRequest(
        _period(visit), form, _currency(visit), cut=await _cut(visit), draft=bool(visit.text("draft"))
    )
    return await journal_response(visit.services, request)


@pages.page("/books/balances")
async def balances(visit: ConsoleRequest) -> ConsolePage:
    end, cut = visit.time("to"), await _cut(visit)
    async with visit.services.reader.snapshot(at_least=cut) as snapshot:
        return ConsolePage("balances.html", report=await read_balances(snapshot, cut, end), end=end)


@pages.page("/books/reconciliations")
async def reconciliations(visit: ConsoleRequest) -> ConsolePage:
    found = await list_reconciliations(visit.services.database, PAGE_SIZE, visit.text("cursor"))
    return ConsolePage("reconciliations.html", runs=found)


@pages.page("/books/reconciliations/{run_id}")
async def reconciliation(visit: ConsoleRequest, run_id: str) -> ConsolePage:
    outcome, cursor = visit.choice("outcome", OUTCOMES), visit.text("cursor")
    found = await read_reconciliation(visit.services.database, run_id, outcome, _ROWS_A_PAGE, cursor)
    return ConsolePage("reconciliation.html", run=found, outcome=outcome)


def _period(visit: ConsoleRequest) -> Period:
    """This month, unless something else is asked for."""
    start, end = visit.time("from"), visit.time("to")
    this_month = None if start or end else f"{visit.now.astimezone(visit.zone):%Y-%m}"
    return choose_period(visit.text("month") or this_month, start, end, visit.zone)


def _currency(visit: ConsoleRequest) -> str | None:
    if (code := (visit.text("currency") or "").upper()) and code not in EXPONENTS:
        raise invalid("currency", "must be an ISO 4217 currency code, such as USD")
    return code or None


async def _cut(visit: ConsoleRequest) -> int | None:
    return await resolve_cut(visit.services.store, visit.number("at_position"), visit.time("as_of"))
