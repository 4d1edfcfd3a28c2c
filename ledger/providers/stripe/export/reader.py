"""An export as a whole: opening it, settling its unit, counting its rows, and saying where one is wrong."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.references import PLACEHOLDERS
from ledger.domain.refusals import Code, Refusal
from ledger.providers.stripe.export.columns import LONGEST_HEADER, Columns, WrongFile, find_columns
from ledger.providers.stripe.export.lines import MAX_CELL, MAX_ROW, Rows, RowTooLong
from ledger.providers.stripe.export.notation import Amounts, DateOrder, DecimalMark, Times, Unit, has_fraction
from ledger.providers.stripe.export.other_files import by_id
from ledger.providers.stripe.export.rows import BLANKS, WHY_NOT_PAID, BadCell, RowReader
from ledger.providers.stripe.export.sources import STANDARD_INPUT, as_text

_FORMATTED_NUMBER = re.compile(r"\d+[.,]0+|\d{1,3}(?:[.,' ]\d{3})+")
_ROWS_BETWEEN_REPORTS = 20_000
_ROWS_SAMPLED = 1000
_COLUMNS_NAMED = 10

_AMOUNTS = ("amount", "refunded")
_Opener = Callable[[], AbstractContextManager[tuple[TextIO, Columns, Rows]]]


@dataclass
class Export:
    """`rows`, `skipped`, `modes` and `cautions` are complete once `charges` has been read to its end.

    With `lenient`, bytes that are not in the encoding are shown as escapes. That suits a report, but not the log.
    """

    path: Path
    reference_column: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    encoding: str = "utf-8-sig"
    lenient: bool = False
    unit: Unit | None = None
    rows: int = field(default=0, init=False)
    skipped: Counter[str] = field(default_factory=Counter, init=False)
    modes: set[str] = field(default_factory=set, init=False)
    cautions: list[str] = field(default_factory=list, init=False)

    @property
    def name(self) -> str:
        return "Standard input" if self.path == STANDARD_INPUT else str(self.path)

    def charges(self, progress: Callable[[int, int], None] = lambda *_: None) -> Iterator[ExportedCharge]:
        """Raises a `Refusal` at the first bad row. A charge that is listed twice comes twice.

        One that is pending or on hold comes with that `state`, and is also counted in `skipped`.
        """
        try:
            with as_text(self.path, self.encoding) as (path, encoding):
                yield from self._read(partial(self._open, path, encoding), path.stat().st_size, progress)
        except WrongFile as wrong:
            raise self._refusal(f" {wrong}") from None

    def _read(self, opened: _Opener, size: int, progress: Callable[[int, int], None]) -> Iterator[ExportedCharge]:
        with opened() as (file, columns, reader):
            self.cautions = columns.cautions()
            amounts = Amounts(self._unit(opened, columns), self.decimal_mark, partial(_cells, opened, *_AMOUNTS))
            times = Times(self.date_order, partial(_cells, opened, "created", "refunded_at", "disputed_at"))
            read, width = RowReader(columns, amounts, times, self.modes).read, len(columns.names)
            has_reference, formatted, unfilled = False, None, columns.other_references()
            for row in reader:
                if not (row and row[0].strip()) and not "".join(row).strip():
                    continue
                try:
                    if len(row) != width:
                        _trim(row, width)
                    found = read(row)
                except BadCell as bad:
                    if [cell.strip() for cell in row[:width]] == columns.names:
                        continue  # the header of a second export, pasted below the first
                    if not self.rows - self.skipped.total() and (other := by_id(_cell(row, columns.places["id"]))):
                        raise WrongFile(other) from None
                    raise self._refusal(_describe(bad, row, columns, reader.line_num)) from None
                self.rows += 1
                if isinstance(found, str):
                    if self.rows == 1 and (other := by_id(row[columns.places["id"]])):
                        raise WrongFile(other)
                    self.skipped[found] += 1
                else:
                    if found.state != "succeeded":
                        self.skipped[WHY_NOT_PAID[found.state]] += 1
                    if not has_reference:
                        has_reference = bool(found.reference) and found.reference not in PLACEHOLDERS
                        unfilled = [place for place in unfilled if row[place].strip() in BLANKS]
                    if self.rows <= _ROWS_SAMPLED and _FORMATTED_NUMBER.fullmatch(found.reference or ""):
                        formatted = found.reference
                    yield found
                if not self.rows % _ROWS_BETWEEN_REPORTS:
                    progress(file.buffer.tell(), size)
            if formatted:
                self.cautions.append(
                    f"A spreadsheet may have reformatted references such as {formatted!r}. They are taken as written, "
                    "so if your shop writes them otherwise, import the file as Stripe made it."
                )
            if not has_reference and self.rows:
                filled = sorted(set(columns.other_references()) - set(unfilled))
                self.cautions.insert(0, _no_references([columns.names[place] for place in filled]))

    def _unit(self, opened: _Opener, columns: Columns) -> Unit | None:
        """The dashboard writes 49.99 and "Paid". The API writes 4999 and "succeeded". A mixture is a question."""
        if self.unit:
            return self.unit
        statuses = {cell.lower() for cell in islice(_cells(opened, "status"), _ROWS_SAMPLED)}
        named_as_dashboard = "paid" in statuses or columns.names[columns.places["amount"]] == "Amount"
        if named_as_dashboard and not columns.has_api_names and "succeeded" not in statuses:
            return "major"
        if any(map(has_fraction, _cells(opened, *_AMOUNTS))):
            return "major"
        # A warehouse may have turned cents into whole units, but then it has not left the API's other fields as well.
        is_raw = columns.has_api_names and "livemode" in columns.names and not named_as_dashboard
        if is_raw and all(cell.isdecimal() for cell in _cells(opened, *_AMOUNTS) if cell not in BLANKS):
            self.cautions.append(
                "The columns are the API's, so 4999 was read as 49.99, and times as UTC. If not, add --amounts major."
            )
            return "minor"
        return None

    @contextmanager
    def _open(self, path: Path, encoding: str) -> Iterator[tuple[TextIO, Columns, Rows]]:
        reader = None
        try:
            errors = "backslashreplace" if self.lenient else "strict"
            with path.open(encoding=encoding, errors=errors, newline="") as file:
                columns = find_columns(iter(partial(file.readline, LONGEST_HEADER), ""), self.reference_column)
                reader = Rows(file, columns.separator)
                yield file, columns, reader
        except RowTooLong:
            line = columns.line + (reader.line_num if reader else 0) + 1
            raise self._refusal(f", line {line}: a row has over {MAX_ROW:,} characters. Export fewer columns") from None
        except csv.Error as error:
            where = f", line {columns.line + reader.line_num}" if reader else ""
            is_too_long = "field limit" in str(error)
            cause = f"a cell has over {MAX_CELL:,} characters" if is_too_long else f"not valid CSV ({error})"
            raise self._refusal(f"{where}: {cause}. Look for a stray quote at or above it") from None
        except UnicodeError:
            advice = "Save it as CSV UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            raise self._refusal(f" is not {encoding.removesuffix('-sig')} text. {advice}") from None

    def _refusal(self, message: str) -> Refusal:
        return Refusal(Code.INVALID_REQUEST, f"{self.name}{message}.")


def _cells(opened: _Opener, *fields: str) -> Iterator[str]:
    with opened() as (_, columns, reader):
        if places := [columns.places[name] for name in fields if name in columns.places]:
            yield from (_cell(row, place) for row in reader for place in places)


def _cell(row: list[str], place: int) -> str:
    return row[place].strip() if place < len(row) else ""


def _no_references(filled: Sequence[str]) -> str:
    named = ", ".join(filled[:_COLUMNS_NAMED])
    advice = f"These columns may hold one: {named}. Name it" if filled else "If a column holds one, name it"
    return f"No row has a reference, so orders cannot be told apart. {advice} with --reference-column."


def _trim(row: list[str], width: int) -> None:
    if len(row) < width:
        raise BadCell(len(row), "is missing: the row ends early")
    if "".join(row[width:]).strip():
        raise BadCell(width - 1, "is followed by more cells than the header has. Look for a separator inside a cell")
    del row[width:]


def _describe(bad: BadCell, row: list[str], columns: Columns, lines_read: int) -> str:
    # Of the columns that can be at fault, only the status can be absent, and `Captured` then stands for it.
    places = {"status": columns.places.get("captured", 0)} | columns.places
    place = bad.column if isinstance(bad.column, int) else places[bad.column]
    line = columns.line + lines_read - sum(cell.count("\n") for cell in row)
    value = f"{row[place][:60]!r} " if place < len(row) else ""
    return f", line {line}, column {columns.names[place]}: {value}{bad.problem}"
