"""The event store on PostgreSQL. Calls made together travel together."""

import time
from collections.abc import Awaitable, Collection, Hashable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import orjson
from sqlalchemy import any_, bindparam, func, select, text

from ledger.domain.steps import Lane
from ledger.store.answers import pack, unpack
from ledger.store.batching import Batcher
from ledger.store.database import Database, DatabaseUnavailable, DiskFull
from ledger.store.holds import IS_HELD, PostgresHolds
from ledger.store.payers import draw_tokens, erase_addresses
from ledger.store.records import Append, AppendResult, Lease, Recorded, Release, StoredAnswer
from ledger.store.schema import KNOWS_FORMAT
from ledger.store.tables import events, idempotency_keys, stream_ids, work

# psycopg builds an array element by element in Python, so lists travel as one JSON text instead.
NAMES = text("(ARRAY(SELECT jsonb_array_elements_text(CAST(:names AS jsonb))))")

_CLOCK_TOLERANCE = timedelta(minutes=5)
# An append that found the disk full is believed for this long, and then for as long as a probe finds no room.
_DISK_FULL_SECONDS = 10
_PROBE_SECONDS = 3

_APPEND = text(f"""
    SELECT * FROM append_batch(:keys, :writes, :events, :ids, :emails)
    WHERE {KNOWS_FORMAT} AND require_clock_before(:latest)""")
# Two statements, so that one which waits for a standby does not hold the log's lock.
_PROBES = (
    text(f"SELECT probe_standby() WHERE {KNOWS_FORMAT} AND require_clock_before(:latest)"),
    text("SELECT lock_log()"),
)
_PROBE_DISK = text("SELECT probe_disk()")
_OPEN_LANES = f"CASE WHEN {IS_HELD} THEN '{{}}' ELSE CAST(:lanes AS text[]) END"
_LEASE = text(f"SELECT * FROM lease_due_work({_OPEN_LANES}, :most, :lease, :newest_first) WHERE {KNOWS_FORMAT}")
_EXTEND = text(f"SELECT extend_leases({NAMES.text}, :lease)")
_SHORTEN = text("SELECT shorten_waits(:longest_lease)")
_RELEASE = text("SELECT release_work(:releases)")
_STREAMS = select(events).where(events.c.stream == any_(NAMES)).order_by(events.c.stream, events.c.version)
_ENDS = text(f"""
    SELECT {", ".join(f"e.{column.name}" for column in events.columns)}
    FROM jsonb_each_text(CAST(:starts AS jsonb)) AS s,
        LATERAL (SELECT * FROM events WHERE stream = s.key AND version >= CAST(s.value AS integer) OFFSET 0) AS e
    ORDER BY e.version""")
_LAST = select(events).where(events.c.stream == bindparam("stream")).order_by(events.c.version.desc()).limit(1)
_OWNERS = select(stream_ids).where(stream_ids.c.id == any_(NAMES))
_ANSWERS = select(idempotency_keys).where(idempotency_keys.c.key == any_(NAMES))
_HEAD = select(func.coalesce(func.max(events.c.position), 0))
_AFTER = select(events).where(events.c.position > bindparam("after")).order_by(events.c.position)


def as_json(value: object) -> str:
    return orjson.dumps(value).decode()


def latest_credible_time() -> datetime:
    """A later `recorded_at` can only come from a clock that is wrong."""
    return datetime.now(UTC) + _CLOCK_TOLERANCE


class PostgresStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.holds = PostgresHolds(database)
        self._appends = Batcher(self._append_batch, _claims)
        # Thousands of these may be waiting, and a checkout must not queue behind them.
        self._bulk_appends = Batcher(self._append_batch, _claims)
        self._streams = Batcher(self.read_streams)
        self._ends = Batcher(self._read_ends)
        self._owners = Batcher(self.owners)
        self._answers = Batcher(self._stored_answers)
        self._tokens = Batcher(partial(draw_tokens, database))
        self._releases = Batcher(self._release_batch)
        self._probes = Batcher(self._probe)
        self._disk_full: tuple[float, DiskFull] | None = None

    def append(self, append: Append) -> Awaitable[AppendResult]:
        """A future, so that many can be awaited together without a task for each."""
        is_bulk = append.writes and append.writes[0].lane == "bulk"
        return (self._bulk_appends if is_bulk else self._appends).submit(append)

    async def require_writable(self) -> None:
        """Raises what an append would meet now."""
        if full := await self.disk_full():
            raise DiskFull(full.cause)
        await self._probes.submit(None)

    async def disk_full(self) -> DiskFull | None:
        """A probe alone proves nothing, as the server may keep its temporary files on another disk."""
        if (met := self._disk_full) and time.monotonic() - met[0] >= _DISK_FULL_SECONDS:
            try:
                await self.database.run(_PROBE_DISK, timeout_seconds=_PROBE_SECONDS)
            except DiskFull:
                return met[1]
            except DatabaseUnavailable:
                pass  # which is also what a limit on temporary files gives
            if self._disk_full is met:
                self._disk_full = None
        return self._disk_full[1] if self._disk_full else None

    async def read_stream(self, stream: str) -> Sequence[Recorded]:
        return await self._streams.submit(stream)

    async def read_stream_from(self, stream: str, version: int) -> Sequence[Recorded]:
        return await self._ends.submit((stream, version))

    async def owner(self, some_id: str) -> str | None:
        return await self._owners.submit(some_id)

    async def stored_answer(self, key: str) -> StoredAnswer | None:
        return await self._answers.submit(key)

    def payer_token(self, digest: bytes) -> Awaitable[str]:
        return self._tokens.submit(digest)

    async def erase_payers(self, tokens: Sequence[str]) -> None:
        await erase_addresses(self.database, tokens)

    async def release(self, release: Release) -> None:
        await self._releases.submit(release)

    async def lease(
        self, lanes: Sequence[Lane], most: int, lease_seconds: float, newest_first: bool = False
    ) -> Sequence[Lease]:
        lease = timedelta(seconds=lease_seconds)
        parameters = {"lanes": list(lanes), "most": most, "lease": lease, "newest_first": newest_first}
        return [Lease(*row) for row in await self.database.run(_LEASE, parameters)]

    async def extend_leases(self, subjects: Sequence[str], lease_seconds: float) -> None:
        if subjects:
            await self.database.run(_EXTEND, {"names": as_json(subjects), "lease": timedelta(seconds=lease_seconds)})

    async def shorten_waits(self, longest_lease_seconds: float) -> timedelta | None:
        """For work and webhooks, after a clock was set back. Returns by how much, if it was since the last call."""
        rows = await self.database.run(_SHORTEN, {"longest_lease": timedelta(seconds=longest_lease_seconds)}, 60)
        went_back: timedelta | None = rows[0][0]
        return went_back

    async def subjects_with_work(self) -> list[str]:
        return [row.subject for row in await self.database.run(select(work.c.subject), timeout_seconds=60)]

    async def head(self) -> int:
        """The position of the last event. Every position up to it is filled."""
        return int((await self.database.run(_HEAD))[0][0])

    async def read_log(self, after: int, limit: int) -> list[Recorded]:
        return [Recorded._make(row) for row in await self.database.run(_AFTER.limit(limit), {"after": after})]

    async def last_event(self, stream: str) -> Recorded | None:
        rows = await self.database.run(_LAST, {"stream": stream})
        return Recorded._make(rows[0]) if rows else None

    async def last_events(self, types: Sequence[str], until: int, limit: int) -> list[Recorded]:
        query = select(events).where(events.c.type.in_(types), events.c.position <= until)
        rows = await self.database.run(query.order_by(events.c.position.desc()).limit(limit), timeout_seconds=60)
        return [Recorded._make(row) for row in rows]

    async def read_streams(self, streams: Sequence[str]) -> list[list[Recorded]]:
        found: dict[str, list[Recorded]] = {stream: [] for stream in streams}
        for row in await self.database.run(_STREAMS, {"names": as_json(list(found))}):
            event = Recorded._make(row)
            found[event.stream].append(event)
        return [found[stream] for stream in streams]

    async def owners(self, ids: Sequence[str]) -> list[str | None]:
        found = {row.id: row.stream for row in await self.database.run(_OWNERS, {"names": as_json(ids)})}
        return [found.get(some_id) for some_id in ids]

    async def _read_ends(self, wanted: Sequence[tuple[str, int]]) -> list[list[Recorded]]:
        starts = dict(sorted(wanted, reverse=True))  # the lowest version that is asked of each stream
        found: dict[str, list[Recorded]] = {stream: [] for stream in starts}
        for row in await self.database.run(_ENDS, {"starts": as_json(starts)}):
            found[row.stream].append(Recorded._make(row))
        return [found[stream][version - starts[stream] :] for stream, version in wanted]

    async def _stored_answers(self, keys: Sequence[str]) -> list[StoredAnswer | None]:
        rows = await self.database.run(_ANSWERS, {"names": as_json(keys)})
        found = {row.key: StoredAnswer._make(row)._replace(body=unpack(row.body)) for row in rows}
        return [found.get(key) for key in keys]

    async def _probe(self, askers: Sequence[None]) -> Sequence[None]:
        for probe in _PROBES:
            await self.database.run(probe, {"latest": latest_credible_time()}, _PROBE_SECONDS)
        return askers

    async def _release_batch(self, releases: Sequence[Release]) -> list[None]:
        await self.database.run(_RELEASE, {"releases": as_json([release._asdict() for release in releases])})
        return [None] * len(releases)

    async def _append_batch(self, appends: Sequence[Append]) -> list[AppendResult]:
        rows: dict[str, list[Any]] = {"keys": [], "writes": [], "events": [], "ids": [], "emails": []}
        for item, append in enumerate(appends):
            _flatten(item, append, rows)
        parts = {name: as_json(part) for name, part in rows.items()}
        try:
            (refused,) = await self.database.run(_APPEND, {**parts, "latest": latest_credible_time()})
        except DiskFull as full:
            self._disk_full = time.monotonic(), full
            raise
        verdicts: dict[int, AppendResult] = dict.fromkeys(refused.id_taken, "id_taken")
        verdicts |= dict.fromkeys(refused.stale, "stale")
        verdicts |= dict.fromkeys(refused.key_used, "key_used")
        return [verdicts.get(item, "appended") for item in range(len(appends))]


def _claims(append: Append) -> Collection[Hashable]:
    claims: list[Hashable] = [("key", append.answer.key)] if append.answer else []
    for write in append.writes:
        claims += (write.stream, *write.ids)
    return claims


def _flatten(item: int, append: Append, rows: dict[str, list[Any]]) -> None:
    writes, actor, now, answer, emails = append
    key = None
    if answer:
        key = answer.key
        stored = {"item": item, "fingerprint": answer.fingerprint.hex(), "body": pack(answer.body)}
        rows["keys"].append(answer._asdict() | stored)
    for token, email in emails.items():
        rows["emails"].append({"item": item, "token": token, "email": email})
    for stream, expected, new_events, lane, ids, takes_ids_from in writes:
        version = expected
        for event in new_events:
            version += 1
            name, schema = event.stored_as
            rows["events"].append(
                {
                    "item": item,
                    "stream": stream,
                    "version": version,
                    "type": name,
                    "schema": schema,
                    "occurred_at": event.occurred_at(now),
                    "actor": actor,
                    "key": key,
                    "data": event.encode(),
                }
            )
        rows["writes"].append({"item": item, "stream": stream, "expected": expected, "version": version, "lane": lane})
        movable = [stream, takes_ids_from] if takes_ids_from else [stream]
        for some_id in ids:
            rows["ids"].append({"item": item, "id": some_id, "stream": stream, "streams": movable})
