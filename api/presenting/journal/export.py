"""Making a journal file. Whatever is wrong with a request shows before the first byte."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from api.presenting.journal import formats
from ledger.books.postings import PROVIDER_ACCOUNT
from ledger.books.rules import ACCOUNTS, check_names
from ledger.books.streams import read_bookkeeping
from ledger.domain.events.books import Package
from ledger.domain.refusals import invalid
from projections.books.journal import Grain, Journal, JournalEntry
from projections.books.periods import Period
from projections.books.statement import Statement, statement_of
from projections.books.sums import Sum
from projections.books.window import find_window
from projections.engine.reader import Reader

Format = Literal["csv", "json", Package]

DEFAULT_TAX_RATE = "Tax Exempt"

_WRITERS: dict[Format, type[formats.Writer]] = {
    "csv": formats.Csv,
    "json": formats.Json,
    "xero": formats.Xero,
    "quickbooks": formats.QuickBooks,
    "beancount": formats.Beancount,
}


@dataclass(frozen=True, slots=True)
class JournalRequest:
    """`accounts` are written `sales=200`, and override the names that the shop has stored.

    Without `by`, there is an entry for each day or, if the format cannot take so many lines, for the period.
    """

    period: Period
    format: Format = "csv"
    currency: str | None = None
    by: Grain | None = None
    cut: int | None = None
    accounts: Sequence[str] = ()
    tax_rate: str = DEFAULT_TAX_RATE
    draft: bool = False


class JournalFile(NamedTuple):
    statement: Statement
    name: str
    media_type: str
    text: AsyncIterator[str]


def read_names(field: str, pairs: Sequence[str], package: Package | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise invalid(field, "must be written ACCOUNT=NAME, such as sales=200")
    names = {account.strip(): name.strip() for account, _, name in (pair.partition("=") for pair in pairs)}
    check_names(field, package, names)
    return names


async def open_journal(reader: Reader, request: JournalRequest) -> JournalFile:
    package = None if request.format == "csv" or request.format == "json" else request.format
    names = read_names("account", request.accounts, package)
    async with reader.snapshot(at_least=request.cut) as snapshot:
        window = await find_window(snapshot, request.period, request.cut)
        sums = await window.sums(snapshot, request.currency)
    statement = statement_of(window, request.currency, sums)
    if package:
        # Names are how the figures are shown today, so no cut applies to them.
        names = (await read_bookkeeping(reader.store)).names[package] | names
    writer = _WRITERS[request.format](statement, names, request.tax_rate)
    journal = Journal(reader.store.database, window, request.currency, sums)
    ready: list[JournalEntry] | None = None
    if writer.most_lines:
        _require_importable(request, statement, sums, names)
        ready = await _within_limit(journal, request.by, writer.most_lines)
        if not window.closed:
            ready = [entry._replace(narration=f"DRAFT, not closed: {entry.narration}") for entry in ready]

    async def text() -> AsyncIterator[str]:
        yield writer.head()
        if package == "beancount":
            yield writer.entries(_brought_forward(request.period, sums))
        if ready is not None:
            yield writer.entries(ready)
        else:
            async for entries in journal.pages(request.by or "day"):
                yield writer.entries(entries)
        yield writer.foot()

    return JournalFile(statement, f"{_file_name(request, statement)}.{writer.extension}", writer.media_type, text())


def _require_importable(
    request: JournalRequest, statement: Statement, sums: Sequence[Sum], names: dict[str, str]
) -> None:
    if len(statement.totals) > 1:
        held = ", ".join(total.currency for total in statement.totals)
        raise invalid("currency", f"is needed, as this format has no column for it and the period holds {held}")
    if not (statement.closed or request.draft):
        why = "so its figures may still change after you import them"
        raise invalid("draft", f"is needed, as the period is not closed, {why}. Close it first, or ask for a draft")
    if request.format == "xero":
        used = {PROVIDER_ACCOUNT, *(found.account for found in sums if found.group != "earlier")}
        if missing := [account for account in ACCOUNTS if account in used and account not in names]:
            example = f"onceledger books accounts --format xero {' '.join(f'{account}=CODE' for account in missing)}"
            advice = f"Store them under Xero codes in the console, or with `{example}`"
            raise invalid("account", f"Xero needs the codes from your chart of accounts. {advice}")
        check_names("account", "xero", {account: names[account] for account in used})


async def _within_limit(journal: Journal, by: Grain | None, most_lines: int) -> list[JournalEntry]:
    grains: Sequence[Grain] = [by] if by else ["day", "period"]
    for grain in grains:
        entries: list[JournalEntry] = []
        async for page in journal.pages(grain):
            entries += page
            if sum(len(entry.legs) for entry in entries) >= most_lines:  # the heading is a line too
                break
        else:
            return entries
    raise invalid("by", f"gives more than the {most_lines:,} lines that this format imports at once. Leave it out")


def _file_name(request: JournalRequest, statement: Statement) -> str:
    period = request.period
    bounds = (("from", period.start), ("before", period.end))
    span = "-".join(f"{word}-{moment.astimezone(period.zone):%Y-%m-%d}" for word, moment in bounds if moment)
    when = period.month or span or "all-time"
    currencies = request.currency or "-".join(total.currency for total in statement.totals[:4])
    currencies = currencies if currencies and len(statement.totals) <= 4 else "all"
    return f"journal-{when}-{request.format}-{currencies}{'' if statement.closed else '-draft'}"


def _brought_forward(period: Period, sums: Sequence[Sum]) -> Iterator[JournalEntry]:
    """A Beancount file stands alone, so it begins with the balance that earlier periods left."""
    earlier = [found for found in sums if found.group == "earlier"]
    for currency in sorted({found.currency for found in earlier}):
        if period.start and (net := sum(found.net for found in earlier if found.currency == currency)):
            day = period.start.astimezone(period.zone).date()
            number = f"OL-{day:%Y%m%d}-{currency}-B"
            yield JournalEntry(number, day, "Brought forward", currency, ((PROVIDER_ACCOUNT, net), ("opening", -net)))
