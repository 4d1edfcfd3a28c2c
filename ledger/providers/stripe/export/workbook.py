"""A workbook's sheet of payments as CSV.

A sheet is read into memory whole, with every empty cell, and the library aborts if that fails. So a process of its
own does it, under a limit.
"""

import csv
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ledger.providers.stripe.export.columns import LINES_SEARCHED, WrongFile, find_columns

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_MEMORY_BYTES = 900 * 10**6

_WRONG_FILE = 3  # the exit code that comes with a complaint


def convert(path: Path, text: IO[str]) -> None:
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=text, stderr=subprocess.PIPE)
    if done.returncode == _WRONG_FILE:
        raise WrongFile(done.stderr.decode(errors="replace"))
    if done.returncode:
        cause = f"is damaged, or takes over {MAX_MEMORY_BYTES // 10**6} MB to read"
        raise WrongFile(f"is a workbook that {cause}. Save its sheet as CSV UTF-8")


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


def _main(path: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower limit stands already
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as text:
            _write_sheet(path, text)
    except WrongFile as wrong:
        sys.stderr.write(str(wrong))
        sys.exit(_WRONG_FILE)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
