"""How each format writes a journal: its head, its entries and its foot."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta

import orjson
from babel.dates import format_date

from api.presenting.report_heading import describe
from api.presenting.spreadsheet import csv_lines
from ledger.books.postings import PROVIDER_ACCOUNT
from ledger.domain.money import major_units
from projections.books.journal import JournalEntry
from projections.books.statement import Statement

_BEANCOUNT_NAMES = {
    "provider:stripe": "Assets:Stripe",
    "sales": "Income:Sales",
    "refunds": "Income:Refunds",
    "disputes": "Expenses:Disputes",
    "fees": "Expenses:Fees",
    "bank": "Assets:Bank",
    "conversions": "Equity:Conversions",
    "other": "Assets:Suspense",
    "suspense": "Assets:Unexplained",
    "opening": "Equity:Opening-Balances",
}
_QUICKBOOKS_NAMES = {
    "provider:stripe": "Stripe Clearing",
    "sales": "Sales",
    "refunds": "Refunds",
    "disputes": "Disputes",
    "fees": "Stripe Fees",
    "bank": "Payouts in Transit",
    "conversions": "Currency Conversions",
    "other": "Stripe Other",
    "suspense": "Stripe Suspense",
    "opening": "Opening Balance Equity",
}


class Writer(ABC):
    extension: str
    media_type: str
    # An accounting package books what it imports, one currency to a file, and takes only so many lines at once.
    most_lines: int | None = None

    def __init__(self, statement: Statement, names: Mapping[str, str], tax_rate: str) -> None:
        self.statement = statement
        self.names = names
        self.tax_rate = tax_rate

    @abstractmethod
    def head(self) -> str: ...

    @abstractmethod
    def entries(self, entries: Iterable[JournalEntry]) -> str: ...

    def foot(self) -> str:
        return ""

    def name(self, account: str) -> str:
        return self.names.get(account, account)


class Csv(Writer):
    extension, media_type = "csv", "text/csv"
    columns: Sequence[str] = ("journal", "date", "account", "narration", "debit", "credit", "currency")

    def head(self) -> str:
        return "".join(csv_lines([self.columns]))

    def entries(self, entries: Iterable[JournalEntry]) -> str:
        return "".join(csv_lines(self.row(entry, *leg) for entry in entries for leg in entry.legs))

    def row(self, entry: JournalEntry, account: str, debit: int) -> Sequence[object]:
        amount = major_units(abs(debit), entry.currency)
        sides = (amount, None) if debit > 0 else (None, amount)
        return entry.number, entry.date, self.name(account), entry.narration, *sides, entry.currency


class QuickBooks(Csv):
    columns = ("Journal No.", "Journal Date", "Account Name", "Description", "Debits", "Credits")
    most_lines = 1000

    def name(self, account: str) -> str:
        """A colon would make a sub-account."""
        return self.names.get(account, _QUICKBOOKS_NAMES[account])

    def row(self, entry: JournalEntry, account: str, debit: int) -> Sequence[object]:
        return super().row(entry, account, debit)[:-1]


class Xero(Csv):
    columns = ("Narration", "Date", "Description", "AccountCode", "TaxRate", "Amount")
    most_lines = 300

    def row(self, entry: JournalEntry, account: str, debit: int) -> Sequence[object]:
        day, amount = format_date(entry.date, "dd MMM yyyy", "en"), major_units(debit, entry.currency)
        return entry.narration, day, account, self.names[account], self.tax_rate, amount


class Json(Writer):
    extension, media_type = "json", "application/json"
    _separator = ""

    def head(self) -> str:
        return self.statement.model_dump_json(exclude={"data"}).removesuffix("}") + ',"data":['

    def entries(self, entries: Iterable[JournalEntry]) -> str:
        return "".join(map(self._entry, entries))

    def foot(self) -> str:
        return "\n]}\n"

    def _entry(self, entry: JournalEntry) -> str:
        legs = [{"account": self.name(name), "debit": max(n, 0), "credit": max(-n, 0)} for name, n in entry.legs]
        separator, self._separator = self._separator, ","
        return f"{separator}\n{orjson.dumps(entry._asdict() | {'legs': legs}).decode()}"


class Beancount(Writer):
    """The file asserts the statement's closing balances, so `bean-check` proves that no entry is missing."""

    extension, media_type = "beancount", "text/plain"
    _last_day = date(1970, 1, 1)

    def name(self, account: str) -> str:
        return self.names.get(account, _BEANCOUNT_NAMES[account])

    def head(self) -> str:
        lines = [f"; {line}" for line in describe(self.statement)]
        lines += ["", *(f"1970-01-01 open {name}" for name in sorted(set(map(self.name, _BEANCOUNT_NAMES)))), ""]
        return "\n".join(lines)

    def entries(self, entries: Iterable[JournalEntry]) -> str:
        return "".join(f"{line}\n" for entry in entries for line in self._entry(entry))

    def foot(self) -> str:
        day, account = self._last_day + timedelta(days=1), self.name(PROVIDER_ACCOUNT)
        return "\n" + "".join(
            f"{day} balance {account} {major_units(part.closing, part.currency)} ~ 0 {part.currency}\n"
            for part in self.statement.data
        )

    def _entry(self, entry: JournalEntry) -> Iterator[str]:
        self._last_day = max(self._last_day, entry.date)
        narration = entry.narration.replace("\\", "\\\\").replace('"', '\\"')
        yield f'\n{entry.date} * "{narration}" ^{entry.number}'
        for account, debit in entry.legs:
            yield f"  {self.name(account):<40} {major_units(debit, entry.currency):>16} {entry.currency}"
