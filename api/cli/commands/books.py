"""Reports from the books."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import typer

from api.cli.cuts_and_periods import AsOf, AtPosition, Month, OneCurrency, Zone, typed_cut, typed_period
from api.cli.output import print_csv, print_json, print_table, print_view, say, warn
from api.cli.running import AsCsv, AsJson, From, Result, To, all_pages, each_page, with_ledger
from api.presenting.display import local_time, money, parse_currency
from api.presenting.journal.export import DEFAULT_TAX_RATE, Format, JournalRequest, open_journal
from api.presenting.report_heading import describe
from api.wiring import Services
from ledger.domain.money import major_units
from ledger.domain.refusals import invalid
from projections.books.journal import Grain
from projections.books.listing import PostingFilter, PostingsPage, PostingView, list_postings
from projections.books.periods import Period
from projections.books.report import BalanceView, read_balances
from projections.books.statement import DEDUCTED, Statement, read_statement
from projections.books.window import LINES, Line
from projections.engine.reader import MAX_LIMIT, Page, Snapshot

app = typer.Typer()

_FIGURES = (*LINES, "closing")
_LABELS = {"opening": "  Opening", "late": "+ Late, for earlier periods", "closing": "= Closing"}


@app.command(rich_help_panel="Books")
def balances(
    month: Annotated[str | None, typer.Option(metavar="2026-12", help="As of its end, in place of --to.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Only money that moved before this.")] = None,
    zone: Zone = None,
    at_position: AtPosition = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Show each account's balance."""
    period = typed_period(month, None, end, zone)
    page = _read_at(at_position, as_of, period, lambda snapshot, cut: read_balances(snapshot, cut, period.end))
    print_view(page, as_json, _print_balances_csv if as_csv else print_balances)


def _read_at(
    at_position: int | None,
    as_of: str | None,
    period: Period,
    read: Callable[[Snapshot, int | None], Awaitable[Result]],
) -> Result:
    async def work(services: Services) -> Result:
        cut = await typed_cut(services, at_position, as_of, period.zone)
        async with services.reader.snapshot(at_least=cut) as snapshot:
            return await read(snapshot, cut)

    return with_ledger(work)


def _print_balances_csv(page: Page[BalanceView]) -> None:
    rows = (
        (b.account, b.currency, *(major_units(n, b.currency) for n in (b.debits, b.credits, b.balance)))
        for b in page.data
    )
    print_csv([("account", "currency", "debits", "credits", "balance"), *rows])
    warn(f"At position {page.position:,}.")


def print_balances(page: Page[BalanceView]) -> None:
    figures = ("Debits", "Credits", "Balance")
    rows = ((b.account, *(money(n, b.currency) for n in (b.debits, b.credits, b.balance))) for b in page.data)
    print_table(("Account", *figures), rows, numbers=figures)
    say(f"At position {page.position:,}.")


@app.command(rich_help_panel="Books")
def statement(
    month: Month = None,
    start: From = None,
    end: To = None,
    zone: Zone = None,
    currency: OneCurrency = None,
    at_position: AtPosition = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Show how the balance at the provider moved in a period."""
    period, code = typed_period(month, start, end, zone), parse_currency("--currency", currency)
    report = _read_at(at_position, as_of, period, lambda snapshot, cut: read_statement(snapshot, period, code, cut))
    print_view(report, as_json, _print_statement_csv if as_csv else _print_statement)
    for warning in report.warnings:
        warn(warning)


def _print_statement(report: Statement) -> None:
    currencies = [part.currency for part in report.data]
    rows = (
        (
            _LABELS.get(name) or f"{'-' if name in DEDUCTED else '+'} {name.capitalize()}",
            *(money(getattr(part, name), part.currency) for part in report.data),
        )
        for name in _FIGURES
    )
    if currencies:
        print_table(("", *currencies), rows, numbers=currencies)
    say("" if currencies else "No money has moved by the end of this period.")
    say(*describe(report))


def _print_statement_csv(report: Statement) -> None:
    totals = {total.currency: total for total in report.totals}
    asked = (report.start and report.start.isoformat(), report.end and report.end.isoformat(), report.timezone)
    rows: list[Sequence[object]] = [("currency", *_FIGURES, "postings", "debits", "from", "to", "timezone", "position")]
    for part in report.data:
        figures = (major_units(getattr(part, name), part.currency) for name in _FIGURES)
        count, debits = (total.postings, total.debits) if (total := totals.get(part.currency)) else (0, 0)
        rows.append((part.currency, *figures, count, major_units(debits, part.currency), *asked, report.position))
    print_csv(rows)


@app.command(rich_help_panel="Books")
def postings(
    line: Annotated[Line | None, typer.Option(help="Only those behind this figure of the statement.")] = None,
    month: Month = None,
    start: From = None,
    end: To = None,
    zone: Zone = None,
    currency: OneCurrency = None,
    at_position: AtPosition = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the postings behind a statement."""
    period, code = typed_period(month, start, end, zone), parse_currency("--currency", currency)

    async def work(services: Services) -> None:
        wanted = PostingFilter(period, code, line, await typed_cut(services, at_position, as_of, period.zone))

        async def read(cursor: str | None) -> PostingsPage:
            async with services.reader.snapshot(at_least=wanted.cut) as snapshot:
                return await list_postings(snapshot, wanted, MAX_LIMIT, cursor)

        if as_json:
            print_json(await services.reader.dated(await all_pages(read)))
        elif as_csv:
            print_csv([list(PostingView.model_fields)])
            async for page in each_page(read):
                print_csv(map(_posting_row, page.data))
            warn(*describe(page))
        else:
            _print_postings(await read(None), period)

    with_ledger(work)


def _posting_row(posting: PostingView) -> Sequence[object]:
    shown = {"occurred_at": posting.occurred_at.isoformat(), "amount": major_units(posting.amount, posting.currency)}
    return list((vars(posting) | shown).values())


def _order(posting: PostingView) -> str | None:
    return posting.reference or posting.charge or posting.provider_id


def _print_postings(page: PostingsPage, period: Period) -> None:
    rows = (
        (p.position, local_time(p.occurred_at, period.zone), p.debit, p.credit, money(p.inflow, p.currency), _order(p))
        for p in page.data
    )
    print_table(("Position", "When", "Debit", "Credit", "Net", "Order"), rows, numbers=("Position", "Net"))
    for code, net in sorted(page.net.items()):
        say(f"In all, they add {money(net, code)} to the balance at the provider.")
    if page.next_cursor:
        say(f"These are the first {len(page.data):,}. --csv gives them all.")
    say("", *describe(page))


@app.command(rich_help_panel="Books")
def journal(
    chosen: Annotated[Format, typer.Option("--format")] = "csv",
    month: Month = None,
    start: From = None,
    end: To = None,
    zone: Zone = None,
    currency: OneCurrency = None,
    by: Annotated[
        Grain | None, typer.Option(help="One entry for each. By default day, if the format has room.")
    ] = None,
    account: Annotated[list[str] | None, typer.Option(metavar="sales=200", help="Name an account, this once.")] = None,
    tax_rate: Annotated[str, typer.Option(help="For Xero's TaxRate column.")] = DEFAULT_TAX_RATE,
    draft: Annotated[bool, typer.Option("--draft", help="Allow Xero or QuickBooks for an open period.")] = False,
    at_position: AtPosition = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Write a period's journal to standard output, and its control totals to standard error."""
    period, code = typed_period(month, start, end, zone), parse_currency("--currency", currency)
    if (as_json and chosen not in ("csv", "json")) or (as_csv and (as_json or chosen in ("json", "beancount"))):
        raise invalid("--format", "contradicts --json or --csv. Give only one")

    async def work(services: Services) -> None:
        cut = await typed_cut(services, at_position, as_of, period.zone)
        request = JournalRequest(period, "json" if as_json else chosen, code, by, cut, account or (), tax_rate, draft)
        file = await open_journal(services.reader, request)
        async for text in file.text:
            sys.stdout.buffer.write(text.encode())
        warn(*describe(file.statement))
        if period.end and not file.statement.closed:
            warn("This period is not closed, so its figures may still change.")

    with_ledger(work)
