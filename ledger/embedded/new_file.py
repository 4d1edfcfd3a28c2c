"""A file that appears whole or not at all, and leaves no part behind."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ledger.embedded.server import try_lock

_PART = ".onceledger-part-"


@contextmanager
def new_file(target: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it."""
    try:
        descriptor, part = os.open(target.parent, os.O_TMPFILE | os.O_RDWR, 0o600), None
    except (AttributeError, OSError):  # only Linux, on most of its file systems, has files with no name
        _remove_abandoned_parts(target.parent)
        descriptor, part = tempfile.mkstemp(dir=target.parent, prefix=_PART)
    try:
        with os.fdopen(descriptor, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(descriptor)
            if part:
                Path(part).replace(target)
            else:
                # Given a descriptor, Python calls linkat, which can follow the link. The path is absolute anyway.
                os.link(f"/proc/self/fd/{descriptor}", target, src_dir_fd=descriptor)
        sync_folder(target.parent)
    finally:
        if part:
            Path(part).unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder has reached the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove_abandoned_parts(folder: Path) -> None:
    for part in folder.glob(f"{_PART}*"):
        with suppress(OSError), part.open("r+b") as file:
            if try_lock(file):
                part.unlink()
