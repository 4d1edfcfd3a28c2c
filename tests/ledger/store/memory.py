"""The `Store` contract in memory. Each call completes without yielding, as one statement does in PostgreSQL."""

from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ledger.domain.hold import Hold
from ledger.store.chain import FIRST_PREVIOUS_HASH, link
from ledger.store.records import Lease, Recorded


class WorkRow(NamedTuple):
    version: int
    lane: str
    due_at: float
    tries: int = 0
    leased_until: float = 0

    @property
    def free_at(self):
        return max(self.due_at, self.leased_until)


class MemoryHolds(NamedTuple):
    store: "MemoryStore"

    async def read(self):
        return self.store.hold

    async def begin(self, list_from):
        self.store.begin_hold("forgotten_work", list_from)

    async def note_trouble(self, trouble):
        self.store.hold = self.store.hold and replace(self.store.hold, trouble=trouble)

    async def end(self, hold):
        store = self.store
        if store.hold is None or store.hold.id != hold.id:
            return False
        store.hold = None
        for subject, row in store.work.items():
            if row.lane == "lookups":
                store.work[subject] = row._replace(due_at=min(row.due_at, store.clock()))
        return True


class MemoryStore:
    def __init__(self, clock):
        self.clock = clock
        self.log = []
        self.streams = {}
        self.answers = {}
        self.ids = {}
        self.work = {}
        self.tokens = {}
        self.hold = None

    @property
    def holds(self):
        return MemoryHolds(self)

    def begin_hold(self, cause, list_from=None):
        """What PostgreSQL does by itself on finding that it has restarted, or is a copy."""
        first = self.hold or Hold("", cause, datetime.fromtimestamp(self.clock(), UTC), len(self.log))
        self.hold = replace(
            first,
            id=f"{first.id}/{self.clock()}",
            cause=cause if first.cause == "restart" else first.cause,
            list_from=min(filter(None, (first.list_from, list_from)), default=None),
        )

    def backup(self):
        """A store as this one is now. The tables hold only immutable values, so shallow copies do."""
        twin = copy(self)
        vars(twin).update({name: copy(table) for name, table in vars(self).items() if name != "clock"})
        return twin

    async def append(self, append):
        if verdict := self._objection(append):
            return verdict
        if append.answer:
            self.answers[append.answer.key] = append.answer
        for write in append.writes:
            self.ids.update(dict.fromkeys(write.ids, write.stream))
            for event in write.events:
                self._add(write.stream, event, append)
            if write.events:
                self.set_work(write.stream, write.expected_version + len(write.events), write.lane)
        return "appended"

    async def read_stream(self, stream):
        return self.streams.get(stream, ())

    async def read_stream_from(self, stream, version):
        return self.streams.get(stream, ())[version - 1 :]

    async def read_streams(self, streams):
        return [self.streams.get(stream, ()) for stream in streams]

    async def last_event(self, stream):
        return next(reversed(self.streams.get(stream, ())), None)

    async def read_log(self, after, limit):
        return self.log[after : after + limit]

    async def last_events(self, types, until, limit):
        return [event for event in reversed(self.log[:until]) if event.type in types][:limit]

    async def subjects_with_work(self):
        return list(self.work)

    async def owners(self, ids):
        return [self.ids.get(some_id) for some_id in ids]

    async def owner(self, some_id):
        return self.ids.get(some_id)

    async def stored_answer(self, key):
        return self.answers.get(key)

    async def payer_token(self, digest):
        return self.tokens.setdefault(digest, f"pyr_{len(self.tokens):024x}")

    async def lease(self, lanes, most, lease_seconds, newest_first=False):
        now, leases = self.clock(), []
        for lane in () if self.hold else lanes:
            due = [subject for subject, row in self.work.items() if row.lane == lane and row.free_at <= now]
            due.sort(key=lambda subject: self.work[subject].due_at, reverse=newest_first)
            for subject in due[: most - len(leases)]:
                row = self.work[subject] = self.work[subject]._replace(leased_until=now + lease_seconds)
                leases.append(Lease(subject, row.tries))
        return leases

    async def release(self, release):
        row = self.work.get(release.subject)
        if row is None:
            return
        if row.version != release.version:
            self.work[release.subject] = row._replace(leased_until=0)
        elif release.lane is None:
            del self.work[release.subject]
        else:
            due_at = self.clock() + release.delay_seconds
            self.work[release.subject] = WorkRow(row.version, release.lane, due_at, release.tries)

    def set_work(self, subject, version, lane):
        row = self.work.pop(subject, None)
        if lane:
            self.work[subject] = WorkRow(version, lane, self.clock(), 0, row.leased_until if row else 0)

    def _objection(self, append):
        if append.answer and append.answer.key in self.answers:
            return "key_used"
        if any(write.expected_version != len(self.streams.get(write.stream, ())) for write in append.writes):
            return "stale"
        for write in append.writes:
            movable_from = (write.stream, write.takes_ids_from)
            if any(self.ids.get(some_id, write.stream) not in movable_from for some_id in write.ids):
                return "id_taken"
        return None

    def _add(self, stream, event, append):
        history, now = self.streams.get(stream, ()), datetime.fromtimestamp(self.clock(), UTC)
        head = self.log[-1] if self.log else None
        envelope = (
            len(self.log) + 1,
            stream,
            len(history) + 1,
            *event.stored_as,
            event.occurred_at(append.now),
            max(now, head.recorded_at) if head else now,
            append.actor,
            append.answer.key if append.answer else None,
            event.encode(),
        )
        recorded = Recorded(*envelope, link(head.hash if head else FIRST_PREVIOUS_HASH, Recorded(*envelope, b"")))
        self.log.append(recorded)
        self.streams[stream] = (*history, recorded)
