"""CSV that opens safely in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace

# The four signs that begin a formula, and their full-width forms.
_FORMULA = r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]'
# A spreadsheet set to another separator starts a new cell inside ours, so those places are guarded too.
_UNGUARDED = re.compile(rf"^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))(?={_FORMULA})")
_SUSPECT = re.compile(rf"[,;\n]{_FORMULA}")


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Give amounts as numbers, not text: only text is guarded, so that -5.00 stays a number."""
    # `writerow` returns whatever `write` does.
    line_of = csv.writer(SimpleNamespace(write=str)).writerow
    for row in rows:
        line = line_of(row)
        # One search of the line is much quicker than one of each cell, and nearly every line is harmless.
        if _SUSPECT.search("," + line) or "\t" in line or "\r" in line[:-2]:
            line = line_of([_UNGUARDED.sub("'", cell) if isinstance(cell, str) else cell for cell in row])
        yield line
