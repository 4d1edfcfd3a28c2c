"""The hash chain, as `append_batch` computes it in the database."""

from datetime import UTC, datetime
from hashlib import sha256

import orjson

from ledger.store.records import Recorded

FIRST_PREVIOUS_HASH = bytes(32)
HEX_HASH = "^[0-9a-fA-F]{64}$"


def hashed_time(moment: datetime) -> str:
    """RFC 3339 in UTC, always with six decimals. orjson writes it several times faster than `isoformat`."""
    seconds = orjson.dumps(moment.astimezone(UTC)).decode()[1:-7]
    return f"{seconds}Z" if moment.microsecond else f"{seconds}.000000Z"


def link(previous_hash: bytes, event: Recorded) -> bytes:
    """The hash that `event` must carry. NUL ends each field because no stored text can hold one."""
    envelope = (
        f"{event.position}\0{event.stream}\0{event.version}\0{event.type}\0{event.schema}\0"
        f"{hashed_time(event.occurred_at)}\0{hashed_time(event.recorded_at)}\0"
        f"{event.actor}\0{event.idempotency_key or ''}\0{event.data}\0"
    )
    return sha256(previous_hash + envelope.encode()).digest()
