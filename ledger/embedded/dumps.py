"""Backup files: a `pg_dump` archive, then a line with its SHA-256. `pg_restore` reads one as it is."""

import hashlib
import os
import re
import subprocess
from pathlib import Path
from typing import BinaryIO, NamedTuple

import psycopg

from ledger.embedded.new_file import new_file
from ledger.embedded.server import EmbeddedPostgres
from ledger.store.schema import UnusableDatabase

_ARCHIVE_START = b"PGDMP"
# The header ends with the versions of the server and of pg_dump, each after a sign byte and a four-byte length.
_SERVER_VERSION = re.compile(rb"\0[^\0]\0\0\0(\d\d)(?:\.\d|beta|rc|devel)")
_HEADER_BYTES = 256
_SEAL_START = b"\nonceledger backup, sha256 "
_SEAL_BYTES = len(_SEAL_START) + 65
_CHUNK_BYTES = 1 << 20


class Dumped(NamedTuple):
    position: int
    hash: str
    size: int


def dump(server: EmbeddedPostgres, target: Path, leave_out: str) -> Dumped:
    """Takes one moment of a running ledger. The file appears whole or not at all, and only its owner can read it."""
    with new_file(target) as file, psycopg.connect(server.url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        head = "SELECT pg_export_snapshot(), position, hash FROM events ORDER BY position DESC LIMIT 1"
        try:
            ((moment, position, head_hash),) = connection.execute(head).fetchall()
        except (psycopg.errors.UndefinedTable, ValueError):  # as when the first start was killed
            raise UnusableDatabase(f"There is no ledger in {server.data_dir}: its database is empty.") from None
        options = ("--format=custom", "--compress=1", f"--snapshot={moment}", f"--exclude-schema={leave_out}")
        _run(server, "pg_dump", *options, stdout=file.fileno())
        file.write(_seal(file, file.seek(0, os.SEEK_END)))
    return Dumped(position, head_hash.hex(), target.stat().st_size)


def major_version(source: Path) -> int:
    """Of the PostgreSQL that wrote the file. An earlier one can read neither its format nor its SQL."""
    with source.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if not header.startswith(_ARCHIVE_START) or not (version := _SERVER_VERSION.search(header)):
        raise UnusableDatabase(f"{source} is not a file that `onceledger backup` wrote. Nothing was changed.")
    return int(version[1])


def require_whole(source: Path) -> None:
    """An archive has no checksum over its schema, so `pg_restore` alone could miss damage."""
    with source.open("rb") as file:
        if _seal(file, max(source.stat().st_size - _SEAL_BYTES, 0)) != file.read():
            raise UnusableDatabase(
                f"{source} is damaged or cut short, or `onceledger backup` did not write it. Nothing was changed."
            )


def load(server: EmbeddedPostgres, source: Path) -> None:
    with source.open("rb") as file:
        _run(server, "pg_restore", "--single-transaction", "--no-owner", "--no-privileges", stdin=file.fileno())


def _seal(file: BinaryIO, size: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(min(size - file.tell(), _CHUNK_BYTES)):
        digest.update(chunk)
    return _SEAL_START + digest.hexdigest().encode() + b"\n"


def _run(
    server: EmbeddedPostgres, program: str, *options: str, stdin: int = subprocess.DEVNULL, stdout: int | None = None
) -> None:
    command = [str(server.programs() / program), *options, f"--dbname={server.url}"]
    # PG* settings are meant for some other database.
    clean = {"PATH": os.defpath, "LC_ALL": "C"}
    done = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=clean, text=True)
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0].removeprefix(f"{program}: ") or "it was stopped"
        raise UnusableDatabase(f"{program}: {cause}. Nothing was changed.")
