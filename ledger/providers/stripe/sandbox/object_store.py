"""Where the sandbox keeps its objects: in a file that several processes can share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import orjson

from ledger.providers.stripe.transport import Json


class ObjectStore(Protocol):
    """Objects have an `id` and an `object` (their kind). Change one only by putting a changed copy."""

    def next_number(self) -> int: ...

    def put(self, item: Json) -> None: ...

    def get(self, kind: str, item_id: str) -> Json | None: ...

    def remove(self, kind: str, item_id: str) -> None: ...

    def newest_first(self, kind: str, charge: str | None = None, before_id: str | None = None) -> Iterator[Json]: ...


def parent_of(item: Json) -> str | None:
    """What `newest_first` finds it under: its charge or, for a balance entry, its source."""
    return item.get("charge") or item.get("source")


class FileObjectStore:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)
        self._file.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS items (kind, id, charge, json, PRIMARY KEY (kind, id));
            CREATE INDEX IF NOT EXISTS items_by_charge ON items (kind, charge, id);
        """)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._file.execute("BEGIN IMMEDIATE")
        with self._file:
            yield

    def next_number(self) -> int:
        number: int = (self.get("counter", "ids") or {"last": 0})["last"] + 1
        self.put({"object": "counter", "id": "ids", "last": number})
        return number

    def put(self, item: Json) -> None:
        row = (item["object"], item["id"], parent_of(item), orjson.dumps(item))
        self._file.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", row)

    def get(self, kind: str, item_id: str) -> Json | None:
        row = self._file.execute("SELECT json FROM items WHERE kind = ? AND id = ?", (kind, item_id)).fetchone()
        return orjson.loads(row[0]) if row else None

    def remove(self, kind: str, item_id: str) -> None:
        self._file.execute("DELETE FROM items WHERE kind = ? AND id = ?", (kind, item_id))

    def newest_first(self, kind: str, charge: str | None = None, before_id: str | None = None) -> Iterator[Json]:
        of_charge = "AND charge = :charge" if charge else ""
        query = f"SELECT id, json FROM items WHERE kind = :kind AND id < :before {of_charge} ORDER BY id DESC LIMIT 100"
        before = before_id or "\U0010ffff"
        while page := self._file.execute(query, {"kind": kind, "before": before, "charge": charge}).fetchall():
            yield from (orjson.loads(row[1]) for row in page)
            before = page[-1][0]

    def close(self) -> None:
        self._file.close()
