"""Secrets that must be read back. Their key is never in the database, so a dump or a backup gives none away."""

import os
from base64 import urlsafe_b64encode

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
