"""Any source of an export as a file of text that can be read more than once: a file, a pipe or a workbook."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO
from zipfile import BadZipFile, ZipFile

from ledger.providers.stripe.export.columns import WrongFile
from ledger.providers.stripe.export.lines import MAX_ROW
from ledger.providers.stripe.export.other_files import by_first_bytes
from ledger.providers.stripe.export.workbook import convert

STANDARD_INPUT = Path("-")
MAX_WORKBOOK_BYTES = 500 * 10**6

_CHUNK_BYTES = 8 * MAX_ROW  # more than the longest row, in any encoding
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@contextmanager
def as_text(path: Path, encoding: str) -> Iterator[tuple[Path, str]]:
    """The file to read, and its encoding. A copy is readable by its owner alone, and lasts no longer than this."""
    with ExitStack() as stack:
        if path == STANDARD_INPUT or not path.is_file():
            pipe = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            copy = stack.enter_context(NamedTemporaryFile(prefix="onceledger-"))
            _copy(pipe, copy)
            path = Path(copy.name)
        with path.open("rb") as file:
            start = file.read(512)
        if not start:
            raise WrongFile("is empty")
        if start.startswith(_OLD_WORKBOOK) or (start.startswith(b"PK") and _is_workbook(path)):
            text = stack.enter_context(NamedTemporaryFile("w", encoding="utf-8", newline="", prefix="onceledger-"))
            convert(path, text)
            path, encoding = Path(text.name), "utf-8"
        elif other := by_first_bytes(start):
            raise WrongFile(other)
        yield path, encoding


def _is_workbook(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            parts = archive.infolist()
    except (BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise WrongFile("is a workbook or zip archive that is cut short or damaged. Fetch it again") from None
    if _WORKBOOK_PARTS.isdisjoint(part.filename for part in parts):
        return False
    if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
        raise WrongFile(f"is a workbook of over {MAX_WORKBOOK_BYTES // 10**6} MB unpacked. Save its sheet as CSV UTF-8")
    return True


def _copy(pipe: IO[bytes], copy: IO[bytes]) -> None:
    """Stops at a line that is sure to be refused, or an endless one would fill the disk."""
    copy.write(start := pipe.read(len(_OLD_WORKBOOK)))
    while chunk := pipe.read(_CHUNK_BYTES):
        copy.write(chunk)
        if not (b"\n" in chunk or b"\r" in chunk or start.startswith((_OLD_WORKBOOK, b"PK"))):
            break
    copy.flush()
