"""Secrets that must be read back. Their key is never in the database, so a dump or a backup gives none away."""

import os
import secrets
import tempfile
from base64 import urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

import orjson
from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

SHORTEST_KEY = 32


class Cipher:
    def __init__(self, key: str) -> None:
        derived = HKDF(SHA256(), 32, salt=None, info=b"onceledger secrets").derive(os.fsencode(key))
        self._fernet = Fernet(urlsafe_b64encode(derived))

    def encrypt(self, *texts: str) -> str:
        return self._fernet.encrypt(orjson.dumps(texts)).decode()

    def decrypt(self, encrypted: str) -> list[str] | None:
        """None unless this key encrypted it."""
        try:
            return list(orjson.loads(self._fernet.decrypt(encrypted.encode(errors="replace"))))
        except InvalidToken:
            return None


def key_in(file: Path) -> str:
    """Makes the file if there is none. Of processes that do so at once, all get the same key."""
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=f".{file.name}.") as draft:
            print(secrets.token_urlsafe(SHORTEST_KEY), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, file)
    return file.read_text("utf-8-sig").strip()
