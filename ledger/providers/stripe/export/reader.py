"""An export's rows as charges, one at a time. The loop runs a million times, so usual rows take few steps."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ledger.domain.money import EXPONENTS, MAX_AMOUNT
from ledger.domain.observe.export_rows import DISPUTE_STAGES, ExportedCharge, ExportedState
from ledger.domain.provider_states import OwnershipTag
from ledger.domain.references import PLACEHOLDERS
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import storable, without_emails
from ledger.providers.stripe.export.columns import LONGEST_HEADER, Columns, WrongFile, find_columns
from ledger.providers.stripe.export.notation import Amounts, DateOrder, DecimalMark, Times, Unit, has_fraction
from ledger.providers.stripe.export.other_files import by_id
from ledger.providers.stripe.export.sources import STANDARD_INPUT, as_text

if TYPE_CHECKING:
    from _csv import Reader

# Each with what it says of the money, for a file that lacks the columns on refunds and disputes.
_PAID = {
    **dict.fromkeys(("paid", "succeeded", "captured", "partially_refunded", "partial_refund"), "paid"),
    **dict.fromkeys(("refunded", "refund_pending"), "refunded"),
    "disputed": "disputed",
}
_NOT_PAID = {
    **dict.fromkeys(("failed", "blocked"), "failed"),
    **dict.fromkeys(("uncaptured", "authorized", "requires_capture"), "not captured"),
    **dict.fromkeys(("canceled", "cancelled", "reversed", "expired"), "canceled"),
    **dict.fromkeys(("pending", "processing"), "pending"),
    **dict.fromkeys(("requires_payment_method", "requires_confirmation", "requires_action"), "incomplete"),
    "incomplete": "incomplete",
}
# These have taken no money, and still may.
_OPEN: dict[str, ExportedState] = {"pending": "processing", "not captured": "authorized"}
_WHY_NOT_PAID = {state: why for why, state in _OPEN.items()}
_MODES = {"true": "live", "false": "test", "1": "live", "0": "test"}
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "falsch", "faux", "falso", "onwaar"), False),
}
# Taken at their word, these would give every row that has none the same reference or payer.
_BLANKS = dict.fromkeys(("", "-", "N/A", "n/a", "#N/A", "NA", "NaN", "nan", "NULL", "null", "None", "\\N"), "")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d+")
_SPACED_NUMBER = re.compile(r"\d{1,3}(?:[\xa0\u202f]\d{3})+")
_FORMATTED_NUMBER = re.compile(r"\d+[.,]0+|\d{1,3}(?:[.,' ]\d{3})+")
_LONGEST_NAME, _LONGEST_PROSE = 255, 1000
_ROWS_BETWEEN_REPORTS = 20_000
_ROWS_SAMPLED = 1000
_COLUMNS_NAMED = 10

_AMOUNTS = ("amount", "refunded")
_USUAL = ("id", "created", "amount", "currency", "status", "captured", "refunded", "description")
_PAYER = ("provider_customer", "email", "payment_method", "invoice")
_WIDE = ("fingerprint", "payment_id", "brand", "last4", "mode", "disputed", "dispute_status")
_MARK = ("mark_ledger", "mark_charge", "mark_reference", "mark_attempt", "mark_customer")


# By position and past the constructor, which for a million rows saves two seconds.
_charge_of: Callable[[tuple[object, ...]], ExportedCharge] = partial(tuple.__new__, ExportedCharge)
_Opener = Callable[[], AbstractContextManager[tuple[TextIO, Columns, "Reader"]]]


class _BadCell(Exception):
    def __init__(self, column: str | int, problem: str) -> None:
        self.column = column
        self.problem = problem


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
            read, width = _RowReader(columns, amounts, times, self.modes).read, len(columns.names)
            has_reference, formatted, unfilled = False, None, columns.other_references()
            for row in reader:
                if not (row and row[0].strip()) and not "".join(row).strip():
                    continue
                try:
                    if len(row) != width:
                        _trim(row, width)
                    found = read(row)
                except _BadCell as bad:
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
                        self.skipped[_WHY_NOT_PAID[found.state]] += 1
                    if not has_reference:
                        has_reference = bool(found.reference) and found.reference not in PLACEHOLDERS
                        unfilled = [place for place in unfilled if row[place].strip() in _BLANKS]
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
        if is_raw and all(cell.isdecimal() for cell in _cells(opened, *_AMOUNTS) if cell not in _BLANKS):
            self.cautions.append(
                "The columns are the API's, so 4999 was read as 49.99, and times as UTC. If not, add --amounts major."
            )
            return "minor"
        return None

    @contextmanager
    def _open(self, path: Path, encoding: str) -> Iterator[tuple[TextIO, Columns, "Reader"]]:
        reader = None
        try:
            errors = "backslashreplace" if self.lenient else "strict"
            with path.open(encoding=encoding, errors=errors, newline="") as file:
                columns = find_columns(iter(partial(file.readline, LONGEST_HEADER), ""), self.reference_column)
                reader = csv.reader(file, delimiter=columns.separator, skipinitialspace=True, strict=True)
                yield file, columns, reader
        except csv.Error as error:
            where = f", line {columns.line + reader.line_num}" if reader else ""
            raise self._refusal(f"{where}: not valid CSV ({error}). Look for a stray quote at or above it") from None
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


class _RowReader:
    def __init__(self, columns: Columns, amounts: Amounts, times: Times, modes: set[str]) -> None:
        def cells_of(*fields: str) -> Callable[[list[str]], tuple[str, ...]]:
            return itemgetter(*(columns.places.get(name, -1) for name in fields))

        self._places, self._references = columns.places, columns.references
        self._usual, self._wide, self._mark = cells_of(*_USUAL, *_PAYER), cells_of(*_WIDE), cells_of(*_MARK)
        self._is_wide = not columns.places.keys().isdisjoint(_WIDE)
        self._amounts, self._times, self._modes = amounts, times, modes

    def read(self, row: list[str]) -> ExportedCharge | str:
        """The charge, or why the row is none."""
        row.append("")  # what every absent column reads
        cells = _clean(self._usual(row))
        charge_id, created, charged, currency, status, captured, returned, prose, customer, email, card, invoice = cells
        verdict, is_charge = _verdict(status, captured), charge_id.startswith(("ch_", "py_", "pi_"))
        if verdict not in ("paid", "refunded", "disputed") and not (
            is_charge and verdict in _OPEN and status.lower() != "refunded"
        ):
            return verdict
        if not is_charge:
            raise _BadCell("id", "is not the id of a Stripe charge, such as ch_3Nq...")
        currency = _currency(currency)
        amount = self._amount("amount", charged, currency)
        if not amount:
            return "zero amount"
        refunded, refunded_at = amount if verdict == "refunded" else 0, None
        if returned:
            refunded = 0 if returned in ("0.00", "0") else self._amount("refunded", returned, currency)
        if refunded:
            if refunded > amount:
                raise _BadCell("refunded", "is more than the amount")
            if verdict in _OPEN:
                return verdict  # a hold that was let go shows as refunded
            refunded_at = self._optional_time(row, "refunded_at")
        if "@" in customer:
            raise _BadCell("provider_customer", "is an email address, not a customer's id")
        if "\0" in (names := f"{charge_id}{customer}{email}{card}{invoice}") or len(names) > _LONGEST_NAME:
            self._check_names(row, "id", *_PAYER)
        fields = (
            charge_id,
            self._time("created", created),
            amount,
            currency,
            refunded,
            self._reference(row),
            _prose(prose),
            customer or None,
            email if "@" in email else None,
            None,
            self._read_mark(row) if "mark_charge" in self._places else None,
            0,
            None,
            charge_id if charge_id[1] == "i" else None,
            card or None,
            None,
            None,
            refunded_at,
            None,
            invoice or None,
            _OPEN.get(verdict, "succeeded"),
        )
        charge = _charge_of(fields)
        if "amount_captured" in self._places and verdict not in _OPEN:
            charge = self._as_captured(charge, _cell(row, self._places["amount_captured"]))
        if self._is_wide:
            charge = self._widen(charge, row)
        if verdict == "disputed" and not charge.dispute_status:
            return charge._replace(disputed=amount, dispute_status="needs_response")
        return charge

    def _as_captured(self, charge: ExportedCharge, text: str) -> ExportedCharge:
        """The API's `amount` is what was held, of which a part may have been let go."""
        captured = charge.amount if text in _BLANKS else self._amount("amount_captured", text, charge.currency)
        if not 0 < captured < charge.amount:
            return charge
        # Older versions of the API count that part as refunded, which leaves the same sum.
        if charge.refunded >= charge.amount - captured:
            return charge
        return charge._replace(amount=captured, refunded=min(charge.refunded, captured))

    def _widen(self, charge: ExportedCharge, row: list[str]) -> ExportedCharge:
        fingerprint, payment_id, brand, last4, mode, disputed_text, status = _clean(self._wide(row))
        if "\0" in (names := f"{fingerprint}{payment_id}{brand}") or len(names) > _LONGEST_NAME:
            self._check_names(row, "fingerprint", "payment_id", "brand")
        if payment_id and not payment_id.startswith("pi_"):
            raise _BadCell("payment_id", "is not the id of a PaymentIntent, such as pi_3Nq...")
        self._modes.add(_MODES.get(mode.lower(), mode.lower()))
        disputed = self._amount("disputed", disputed_text, charge.currency) if disputed_text else 0
        status = status.lower().replace(" ", "_") or ("needs_response" if disputed else "")
        if status and status not in DISPUTE_STAGES:
            raise _BadCell("dispute_status", f"is not one of {', '.join(DISPUTE_STAGES)}")
        fields = (
            *charge[:9],
            fingerprint or None,
            charge.mark,
            disputed or (charge.amount if status else 0),
            status or None,
            payment_id or charge.payment_id,
            charge.payment_method,
            brand.lower() or None,
            _last4(last4),
            charge.refunded_at,
            self._optional_time(row, "disputed_at") if status else None,
            charge.invoice,
            charge.state,
        )
        return _charge_of(fields)

    def _reference(self, row: list[str]) -> str | None:
        """A placeholder is given only for want of anything better, so that the report can name it."""
        placeholder = None
        for place in self._references:
            if not (reference := row[place]) or (reference := reference.strip()) in _BLANKS:
                continue
            if reference in PLACEHOLDERS:
                placeholder = placeholder or reference
                continue
            if "+" in reference and _ROUNDED_NUMBER.fullmatch(reference):
                raise _BadCell(place, "is a number that a spreadsheet has rounded. Use the file as Stripe made it")
            if not reference.isascii() and _SPACED_NUMBER.fullmatch(reference):
                reference = "".join(reference.split())  # only a spreadsheet writes these spaces
            _check_name(place, reference)
            return reference
        return placeholder

    def _read_mark(self, row: list[str]) -> OwnershipTag | None:
        ledger_id, charge_id, reference, attempt, customer = _clean(self._mark(row))
        if not charge_id:
            return None
        _check_name("mark_customer", customer)
        number = int(attempt) if attempt.isdecimal() and len(attempt) < 10 else None
        return OwnershipTag(ledger_id, charge_id, reference or None, number, customer or None)

    def _amount(self, column: str, text: str, currency: str) -> int:
        try:
            amount = self._amounts.minor_units(text, currency)
        except ValueError as error:
            raise _BadCell(column, str(error)) from None
        if amount > MAX_AMOUNT:
            raise _BadCell(column, "is more than a card can be charged")
        return amount

    def _time(self, column: str, text: str) -> datetime:
        try:
            return self._times.moment(text)
        except ValueError as error:
            raise _BadCell(column, str(error)) from None

    def _optional_time(self, row: list[str], column: str) -> datetime | None:
        text = row[self._places.get(column, -1)].strip()
        return None if text in _BLANKS else self._time(column, text)

    def _check_names(self, row: list[str], *columns: str) -> None:
        for column in columns:
            _check_name(column, row[self._places.get(column, -1)])


def _clean(cells: Sequence[str]) -> list[str]:
    return ["" if cell in _BLANKS else cell for cell in map(str.strip, cells)]


def _check_name(column: str | int, text: str) -> None:
    if len(text) > _LONGEST_NAME or "\0" in text:
        raise _BadCell(column, f"must be at most {_LONGEST_NAME} characters, none of them NUL")


@lru_cache(maxsize=256)
def _verdict(status: str, captured: str) -> str:
    """`paid`, `refunded`, `disputed`, or the reason for skipping the row."""
    status = status.lower().replace(" ", "_")
    if status in _NOT_PAID:
        return _NOT_PAID[status]
    if status not in _PAID and (status or not captured):
        raise _BadCell("status", "does not say whether the charge was paid. Make it Paid or Failed")
    if captured and captured.lower() not in _TRUTH:
        raise _BadCell("captured", "is neither true nor false")
    if captured and not _TRUTH[captured.lower()]:
        return "not captured"
    return _PAID.get(status, "paid")


@lru_cache(maxsize=512)
def _currency(text: str) -> str:
    if text.upper() not in EXPONENTS:
        raise _BadCell("currency", "is not an ISO 4217 currency code")
    return text.upper()


@lru_cache(maxsize=1024)
def _prose(text: str) -> str | None:
    return without_emails(text if text.isprintable() else storable(text))[:_LONGEST_PROSE] or None


@lru_cache(maxsize=16384)
def _last4(text: str) -> str | None:
    """A spreadsheet drops its leading zeros, unless it came as ="0042"."""
    digits = text.strip("=\"'")
    return digits.zfill(4) if digits.isdecimal() and len(digits) <= 4 else None


def _trim(row: list[str], width: int) -> None:
    if len(row) < width:
        raise _BadCell(len(row), "is missing: the row ends early")
    if "".join(row[width:]).strip():
        raise _BadCell(width - 1, "is followed by more cells than the header has. Look for a separator inside a cell")
    del row[width:]


def _describe(bad: _BadCell, row: list[str], columns: Columns, lines_read: int) -> str:
    # Of the columns that can be at fault, only the status can be absent, and `Captured` then stands for it.
    places = {"status": columns.places.get("captured", 0)} | columns.places
    place = bad.column if isinstance(bad.column, int) else places[bad.column]
    line = columns.line + lines_read - sum(cell.count("\n") for cell in row)
    value = f"{row[place][:60]!r} " if place < len(row) else ""
    return f", line {line}, column {columns.names[place]}: {value}{bad.problem}"
