"""The secret key of a ledger that nobody gave one."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from ledger.embedded.new_file import sync_folder
from ledger.store.encryption import SHORTEST_KEY


def key_in(file: Path) -> str:
    """Makes the file if there is none. Of processes that do so at once, all get the same key."""
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=f".{file.name}.") as draft:
            print(secrets.token_urlsafe(SHORTEST_KEY), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, file)
        sync_folder(file.parent)
    return file.read_text("utf-8-sig").strip()
