"""Any source of an export as a file of text that can be read more than once: a file, a pipe or a workbook."""

import csv
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from ledger.providers.stripe.export.columns import LINES_SEARCHED, WrongFile, find_columns
from ledger.providers.stripe.export.other_files import by_first_bytes

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

STANDARD_INPUT = Path("-")
# A sheet is read into memory whole.
MAX_WORKBOOK_BYTES = 500 * 10**6

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@contextmanager
def as_text(path: Path, encoding: str) -> Iterator[tuple[Path, str]]:
    """The file to read, and its encoding. A copy is readable by its owner alone, and lasts no longer than this."""
    with ExitStack() as stack:
        if path == STANDARD_INPUT or not path.is_file():
            pipe = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            copy = stack.enter_context(NamedTemporaryFile(prefix="onceledger-"))
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            path = Path(copy.name)
        with path.open("rb") as file:
            start = file.read(512)
        if not start:
            raise WrongFile("is empty")
        if start.startswith(_OLD_WORKBOOK) or (start.startswith(b"PK") and _is_workbook(path)):
            text = stack.enter_context(NamedTemporaryFile("w", encoding="utf-8", newline="", prefix="onceledger-"))
            _write_sheet(path, text)
            path, encoding = Path(text.name), "utf-8"
        elif other := by_first_bytes(start):
            raise WrongFile(other)
        yield path, encoding


def _is_workbook(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            parts = archive.infolist()
    except BadZipFile:
        raise WrongFile("is a workbook or zip archive that is cut short or damaged. Fetch it again") from None
    if _WORKBOOK_PARTS.isdisjoint(part.filename for part in parts):
        return False
    if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
        raise WrongFile(f"is a workbook of over {MAX_WORKBOOK_BYTES // 10**6} MB unpacked. Save its sheet as CSV UTF-8")
    return True


def _write_sheet(path: Path, text: IO[str]) -> None:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _sheet_of_payments(map(book.get_sheet_by_name, book.sheet_names))
    except CalamineError as error:
        raise WrongFile(f"is a workbook that cannot be read ({error}). Save its sheet as CSV UTF-8") from None
    # A time of exactly midnight comes as a bare date. So does a date with no time, which must not pass for one.
    timed = {place for row in sheet.iter_rows() for place, cell in enumerate(row) if isinstance(cell, datetime)}
    rows = ([_text(cell, place in timed) for place, cell in enumerate(row)] for row in sheet.iter_rows())
    csv.writer(text).writerows(rows)
    text.flush()


def _sheet_of_payments(sheets: Iterator["CalamineSheet"]) -> "CalamineSheet":
    fitting, complaints = [], []
    for sheet in (sheet for sheet in sheets if sheet.height):
        try:
            find_columns((",".join(map(str, row)) for row in islice(sheet.iter_rows(), LINES_SEARCHED)), None, False)
            fitting.append(sheet)
        except WrongFile as complaint:
            complaints.append(complaint)
    if len(fitting) > 1:
        names = ", ".join(repr(sheet.name) for sheet in fitting)
        raise WrongFile(f"has payments on several sheets: {names}. Put them on one")
    if not fitting:
        raise complaints[0] if complaints else WrongFile("is empty")
    return fitting[0]


def _text(cell: object, is_timed: bool) -> str:
    match cell:
        case float():
            # A fourth decimal says that the point of 1.653 divides no thousands.
            return re.sub(r"\.\d{3}$", r"\g<0>0", f"{cell:.15g}")
        case datetime():
            return (cell + timedelta(seconds=0.5)).isoformat(" ", "seconds")
        case date() if is_timed:
            return f"{cell} 00:00:00"
        case _:
            return str(cell)
