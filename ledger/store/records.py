"""What goes into the store and what comes out, and the contract that any store keeps."""

from collections.abc import Awaitable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from ledger.domain.events.base import Event, decode
from ledger.domain.hold import Hold
from ledger.domain.steps import Lane


class Recorded(NamedTuple):
    """An event as the log holds it."""

    position: int
    stream: str
    version: int
    type: str
    schema: int
    occurred_at: datetime
    recorded_at: datetime
    actor: str
    idempotency_key: str | None
    data: str
    hash: bytes

    def decode(self) -> Event:
        """Raises `UnknownEvent` for what a later release wrote."""
        return decode(self.type, self.schema, self.data)


class StoredAnswer(NamedTuple):
    key: str
    fingerprint: bytes
    status: int
    location: str | None
    body: str


class Write(NamedTuple):
    """One stream's part of an append. With no events it only insists on the version.

    `lane` is where the stream's work row then waits (None removes it); `ids` come to name the stream. An id that
    names another stream refuses the append, unless this is a merge and `takes_ids_from` is that stream.
    """

    stream: str
    expected_version: int
    events: Sequence[Event] = ()
    lane: Lane | None = None
    ids: Sequence[str] = ()
    takes_ids_from: str | None = None


class Append(NamedTuple):
    """Stored all or nothing. `emails` gives addresses to payer tokens that have none."""

    writes: Sequence[Write]
    actor: str
    now: datetime
    answer: StoredAnswer | None = None
    emails: Mapping[str, str] = {}


# In order of precedence: the key comes first because a stale version may be our twin's doing.
AppendResult = Literal["key_used", "stale", "id_taken", "appended"]


class Lease(NamedTuple):
    subject: str
    tries: int


class Release(NamedTuple):
    """Ends a lease. At `version`, it also postpones the row in `lane` or, with no lane, removes it."""

    subject: str
    version: int
    lane: Lane | None
    delay_seconds: float = 0
    tries: int = 0


class Holds(Protocol):
    """A store begins a hold by itself when it finds itself in another database, before it appends or leases."""

    async def read(self) -> Hold | None: ...

    async def begin(self, list_from: datetime) -> None:
        """For forgotten work that has turned up."""

    async def note_trouble(self, trouble: str) -> None: ...

    async def end(self, hold: Hold) -> bool:
        """False if it has ended already, or begun again since it was read. Otherwise every look-up falls due."""


class Store(Protocol):
    @property
    def holds(self) -> Holds: ...

    def append(self, append: Append) -> Awaitable[AppendResult]: ...

    async def read_stream(self, stream: str) -> Sequence[Recorded]: ...

    async def read_stream_from(self, stream: str, version: int) -> Sequence[Recorded]:
        """The event of this version, and those after it."""

    async def read_streams(self, streams: Sequence[str]) -> Sequence[Sequence[Recorded]]: ...

    async def last_event(self, stream: str) -> Recorded | None: ...

    async def read_log(self, after: int, limit: int) -> Sequence[Recorded]: ...

    async def last_events(self, types: Sequence[str], until: int, limit: int) -> Sequence[Recorded]:
        """Newest first, from the position `until` back."""

    async def owners(self, ids: Sequence[str]) -> Sequence[str | None]: ...

    async def owner(self, some_id: str) -> str | None:
        """The stream that one of our ids, or the provider's, names."""

    async def stored_answer(self, key: str) -> StoredAnswer | None: ...

    def payer_token(self, digest: bytes) -> Awaitable[str]:
        """The random token for an address's digest, drawn on first sight."""

    async def erase_payers(self, tokens: Sequence[str]) -> None:
        """Their addresses go, and are never stored again."""

    async def lease(
        self, lanes: Sequence[Lane], most: int, lease_seconds: float, newest_first: bool = False
    ) -> Sequence[Lease]:
        """Nothing during a hold."""

    async def subjects_with_work(self) -> Sequence[str]: ...

    async def release(self, release: Release) -> None: ...
