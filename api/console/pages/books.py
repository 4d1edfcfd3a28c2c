"""The statement and the postings behind it, balances at any moment, the journal, and reconciliations."""

from starlette.responses import Response

from api.console.routing import Pages
from api.console.visit import PAGE_SIZE, Page, Visit
from api.journal.download import journal_response
from api.journal.export import Format, JournalRequest
from ledger.domain.money import EXPONENTS
from ledger.reconciling.rules import OUTCOMES
from projections.balances.listing import PostingFilter, list_postings
from projections.balances.periods import Period, choose_period
from projections.balances.report import read_balances
from projections.balances.scope import LINES
from projections.balances.statement import DEDUCTED, read_statement
from projections.cuts import resolve_cut
from projections.reconciliations import list_reconciliations, read_reconciliation

pages = Pages()

_ROWS_A_PAGE = 50
_JOURNAL_FORMATS: tuple[Format, ...] = ("csv", "xero", "quickbooks", "beancount")


@pages.page("/books")
async def statement(visit: Visit) -> Page:
    period, cut = _period(visit), await _cut(visit)
    async with visit.services.reader.snapshot(at_least=cut) as snapshot:
        found = await read_statement(snapshot, period, None, cut)
    return Page("statement.html", report=found, period=period, lines=LINES, deducted=DEDUCTED, month=_month(visit))


@pages.page("/books/postings")
async def postings(visit: Visit) -> Page:
    wanted = PostingFilter(_period(visit), _currency(visit), visit.choice("line", LINES), await _cut(visit))
    async with visit.services.reader.snapshot(at_least=wanted.cut) as snapshot:
        found = await list_postings(snapshot, wanted, _ROWS_A_PAGE, visit.text("cursor"))
        figures = await read_statement(snapshot, wanted.period, wanted.currency, found.position)
    return Page("postings.html", report=found, period=wanted.period, figures=figures.data)


@pages.page("/books/journal")
async def journal(visit: Visit) -> Response:
    form = visit.choice("format", _JOURNAL_FORMATS) or _JOURNAL_FORMATS[0]
    request = JournalRequest(_period(visit), format=form, currency=_currency(visit), cut=await _cut(visit))
    return await journal_response(visit.services, request)


@pages.page("/books/balances")
async def balances(visit: Visit) -> Page:
    cut = await _cut(visit)
    async with visit.services.reader.snapshot(at_least=cut) as snapshot:
        return Page("balances.html", report=await read_balances(snapshot, cut))


@pages.page("/books/reconciliations")
async def reconciliations(visit: Visit) -> Page:
    found = await list_reconciliations(visit.services.database, PAGE_SIZE, visit.text("cursor"))
    return Page("reconciliations.html", runs=found)


@pages.page("/books/reconciliations/{run_id}")
async def reconciliation(visit: Visit, run_id: str) -> Page:
    outcome, cursor = visit.choice("outcome", OUTCOMES), visit.text("cursor")
    found = await read_reconciliation(visit.services.database, run_id, outcome, _ROWS_A_PAGE, cursor)
    return Page("reconciliation.html", run=found, outcome=outcome)


def _month(visit: Visit) -> str | None:
    """This month unless something else is asked for. `from` and `to` win, as the form always sends a month."""
    if visit.text("from") or visit.text("to"):
        return None
    return visit.text("month") or f"{visit.now.astimezone(visit.zone):%Y-%m}"


def _period(visit: Visit) -> Period:
    return choose_period(_month(visit), visit.time("from"), visit.time("to"), visit.zone)


def _currency(visit: Visit) -> str | None:
    return visit.choice("currency", EXPONENTS)


async def _cut(visit: Visit) -> int | None:
    return await resolve_cut(visit.services.store, visit.number("at_position"), visit.time("as_of"))
