"""The books."""

from typing import Annotated

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse

from api.http.guards import Call, Routes
from api.http.parameters import AsOf, AtPosition, Cursor, End, Limit, Start
from api.presenting.journal.download import journal_response
from api.presenting.journal.export import DEFAULT_TAX_RATE, Format, JournalRequest
from api.workflows import closing
from ledger.access.rules import Permission
from ledger.books.requests import AccountNames, OpeningBalance, Reopening
from ledger.books.streams import read_bookkeeping
from ledger.books.views import BooksView, books_view
from ledger.domain.refusals import Code
from ledger.service.requests import Currency, Name, Time
from ledger.service.runner import Answer
from projections.books import listing
from projections.books.journal import Grain
from projections.books.periods import Period, choose_period, time_zone
from projections.books.report import Balances, read_balances
from projections.books.statement import Statement, read_statement
from projections.books.window import Line
from projections.engine.cuts import resolve_cut
from projections.engine.reader import DEFAULT_LIMIT

routes = Routes("Books")

Zone = Annotated[Name | None, Query(description="Where months and days begin. By default, the setting.")]

_CHANGED = {200: "The books as they now stand."}


async def _period(
    call: Call,
    month: Annotated[Name | None, Query(description="Such as `2026-12`, in place of `from` and `to`.")] = None,
    start: Start = None,
    end: End = None,
    timezone: Zone = None,
) -> Period:
    return choose_period(month, start, end, time_zone(timezone) if timezone else call.services.settings.timezone)


async def _cut(call: Call, at_position: AtPosition = None, as_of: AsOf = None) -> int | None:
    return await resolve_cut(call.services.store, at_position, as_of)


ChosenPeriod = Annotated[Period, Depends(_period)]
Cut = Annotated[int | None, Depends(_cut)]


@routes.query("/v1/balances", Permission.READ_ALL)
async def list_balances(
    call: Call,
    cut: Cut,
    month: Annotated[Name | None, Query(description="Such as `2026-12`: as of its end, in place of `to`.")] = None,
    end: Annotated[Time | None, Query(alias="to", description="Only money that moved before this.")] = None,
    timezone: Zone = None,
) -> Balances:
    """Each account in each currency. A balance is debits less credits, and they sum to zero."""
    period = await _period(call, month, None, end, timezone)
    async with call.services.reader.snapshot(at_least=cut) as snapshot:
        return await read_balances(snapshot, cut, period.end)


@routes.query("/v1/statement", Permission.READ_ALL)
async def get_statement(call: Call, period: ChosenPeriod, cut: Cut, currency: Currency | None = None) -> Statement:
    """How the balance at the provider moved in a period, in each currency."""
    async with call.services.reader.snapshot(at_least=cut) as snapshot:
        return await read_statement(snapshot, period, currency, cut)


@routes.query("/v1/postings", Permission.READ_ALL)
async def list_postings(
    call: Call,
    period: ChosenPeriod,
    cut: Cut,
    currency: Currency | None = None,
    line: Annotated[Line | None, Query(description="Only the postings behind this figure of the statement.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> listing.PostingsPage:
    """The period's postings, oldest first. Every page reflects the position of the first."""
    async with call.services.reader.snapshot(at_least=cut) as snapshot:
        return await listing.list_postings(snapshot, listing.PostingFilter(period, currency, line, cut), limit, cursor)


@routes.query(
    "/v1/journal",
    Permission.READ_ALL,
    response_class=StreamingResponse,
    responses={
        200: {
            "description": "The file. `Onceledger-Report` holds its parameters, position and control totals as JSON.",
            "content": {"text/csv": {}, "text/plain": {}, "application/json": {}},
        }
    },
)
async def get_journal(
    call: Call,
    period: ChosenPeriod,
    cut: Cut,
    format: Format = "csv",
    currency: Currency | None = None,
    by: Annotated[
        Grain | None, Query(description="One entry for each. By default `day`, if the format has room.")
    ] = None,
    account: Annotated[list[str] | None, Query(description="`sales=200` names an account, for this file.")] = None,
    tax_rate: Annotated[Name, Query(description="For Xero's TaxRate column.")] = DEFAULT_TAX_RATE,
    draft: Annotated[bool, Query(description="Allows a file for Xero or QuickBooks of an open period.")] = False,
) -> StreamingResponse:
    """The period's journal, for a spreadsheet, Xero, QuickBooks or Beancount."""
    request = JournalRequest(period, format, currency, by, cut, account or (), tax_rate, draft)
    return await journal_response(call.services, request)


@routes.query("/v1/books", Permission.READ_ALL)
async def get_books(call: Call) -> BooksView:
    """How far the books are closed, their opening balances, and the shop's names for the accounts."""
    return books_view(await read_bookkeeping(call.services.store))


@routes.command("/v1/books/opening", Permission.ADMINISTER, BooksView, _CHANGED)
async def set_opening_balance(call: Call, body: OpeningBalance) -> Answer:
    """Says what the provider held at a past time. It replaces any earlier opening balance in that currency."""
    return await call.services.bookkeeper.set_opening(call.caller, body)


@routes.command("/v1/books/close", Permission.ADMINISTER, BooksView, _CHANGED, (Code.RECONCILING, Code.NOT_RECONCILED))
async def close_books(call: Call, body: closing.Closing) -> Answer:
    """Makes earlier periods' figures final. What is recorded for them afterwards is `late` in the next period.

    It is 409 `reconciling` while a worker reconciles them: send it again. With differences, or a provider that
    cannot be read, it is 409 `not_reconciled` unless it has a `reason`.
    """
    return await closing.close_books(call.services, call.caller, body, call.services.settings.timezone)


@routes.command("/v1/books/reopen", Permission.ADMINISTER, BooksView, _CHANGED)
async def reopen_books(call: Call, body: Reopening) -> Answer:
    """Undoes a close."""
    return await call.services.bookkeeper.reopen(call.caller, body)


@routes.command("/v1/books/accounts", Permission.ADMINISTER, BooksView, _CHANGED)
async def name_accounts(call: Call, body: AccountNames) -> Answer:
    """Stores the names or codes that journals in one format use."""
    return await call.services.bookkeeper.name_accounts(call.caller, body)
