"""The events read so far, kept on disk by stream, so that one pass over a log of any length needs little memory."""

import sqlite3
from collections.abc import Iterable, Sequence

from ledger.store.postgres import as_json
from ledger.store.records import Recorded
from projections.audit.export import from_line, to_line
from projections.audit.faults import Fault

_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32000;
    CREATE TABLE events (stream TEXT, version INTEGER, line BLOB);
    CREATE INDEX by_stream ON events (stream, version);
    CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_NAMES = "(SELECT value FROM json_each(?))"


class EventSpool:
    def __init__(self) -> None:
        # With no name, SQLite makes a temporary file that goes with the process, however that ends.
        self._disk = sqlite3.connect("")
        self._disk.executescript(_TABLES)
        self._last_key: str | None = None

    def close(self) -> None:
        self._disk.close()

    def add(self, batch: Sequence[Recorded]) -> tuple[Sequence[Recorded], Fault | None]:
        """Keeps and returns the events before the first that skips a version or reuses a key, and that fault."""
        last_versions = f"SELECT stream, max(version) FROM events WHERE stream IN {_NAMES} GROUP BY stream"
        versions = dict(self._disk.execute(last_versions, _listed(event.stream for event in batch)))
        keys = _listed(event.idempotency_key for event in batch if event.idempotency_key)
        used = {key for (key,) in self._disk.execute(f"SELECT key FROM keys WHERE key IN {_NAMES}", keys)}
        fault = None
        for index, event in enumerate(batch):
            key, due = event.idempotency_key, versions.get(event.stream, 0) + 1
            if event.version != due:
                fault = Fault("rules", event.position, f"Its stream is due version {due}, and this is {event.version}.")
            # The events of one command lie side by side.
            elif key in used and key != self._last_key:
                fault = Fault("rules", event.position, "An earlier command was carried out under this idempotency key.")
            if fault:
                batch = batch[:index]
                break
            versions[event.stream], self._last_key = due, key
            if key:
                used.add(key)
        self._disk.executemany(
            "INSERT INTO events VALUES (?, ?, ?)", ((e.stream, e.version, to_line(e)) for e in batch)
        )
        self._disk.execute("INSERT OR IGNORE INTO keys SELECT value FROM json_each(?)", keys)
        return batch, fault

    async def read_streams(self, streams: Sequence[str]) -> list[list[Recorded]]:
        history = "SELECT line FROM events WHERE stream = ? ORDER BY version"
        return [[from_line(line) for (line,) in self._disk.execute(history, [stream])] for stream in streams]


def _listed(names: Iterable[str]) -> list[str]:
    return [as_json(list(set(names)))]
