"""The log as JSON Lines, written and read. `data` stays the text that was stored, because the hash covers that."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, BinaryIO

import orjson
from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from ledger.domain.events.base import MOST_ERRORS_READ
from ledger.domain.refusals import invalid
from ledger.store.chain import HEX_HASH, hashed_time
from ledger.store.database import Database
from ledger.store.records import Recorded
from ledger.store.scan import BATCH, scan
from projections.audit.faults import Fault

# The largest event, a hundred items of a cleanup, stays under this with every name at its longest.
MAX_LINE_BYTES = 2**20
_BATCH_BYTES = 8 * 2**20

HexHash = Annotated[str, Field(pattern=HEX_HASH)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]
# Only within these years can a time at any offset be turned into UTC.
_Moment = Annotated[AwareDatetime, Field(gt=datetime(2, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC))]


@with_config(ConfigDict(strict=True, extra="forbid"))
class _Line(TypedDict):
    position: _Count
    stream: str
    version: _Count
    type: str
    schema: _Count
    occurred_at: _Moment
    recorded_at: _Moment
    actor: str
    idempotency_key: str | None
    data: str
    hash: HexHash


_LINE = TypeAdapter(_Line)


def to_line(event: Recorded) -> bytes:
    fields = event._asdict()
    fields["occurred_at"] = hashed_time(event.occurred_at)
    fields["recorded_at"] = hashed_time(event.recorded_at)
    fields["hash"] = event.hash.hex()
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def from_line(line: bytes) -> Recorded:
    *envelope, digest = _LINE.validate_json(line).values()
    return Recorded._make((*envelope, bytes.fromhex(str(digest))))


async def export(
    database: Database, last: int, progress: Callable[[int, int], None] = lambda *_: None
) -> AsyncGenerator[bytes]:
    """Copies what is stored, sound or not, and holds no transaction while its reader is slow."""
    async with aclosing(scan(database, 0, last)) as batches:
        async for batch in batches:
            yield b"".join(map(to_line, batch))
            progress(batch[-1].position, last)


async def read_export(file: BinaryIO) -> AsyncGenerator[list[Recorded]]:
    """Refuses a file that is no export. A bad line further on is a fault, raised after the events before it."""
    batch: list[Recorded] = []
    events = size = 0
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            cause = f"it is over {MAX_LINE_BYTES >> 20} MiB"
        elif not (line := line.removeprefix(BOM_UTF8).strip()):
            continue
        else:
            cause = _take(line, batch)
        if cause:
            cause = f"Line {number} is not an exported event ({cause})."
            if not events and b'"stream"' not in line:
                raise invalid("FILE", f"{cause} Give the output of `onceledger export`, unpacked, in UTF-8.")
            if batch:
                yield batch
            raise Fault("chain", events + 1, cause)
        events, size = events + 1, size + len(line)
        if len(batch) == BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if not events:
        raise invalid("FILE", "holds no events. Give the output of `onceledger export`.")
    if batch:
        yield batch


def _take(line: bytes, batch: list[Recorded]) -> str:
    """Adds the line's event to the batch, or says why it is none."""
    try:
        batch.append(from_line(line))
    except ValidationError as error:
        return first_problem(error)
    return ""


def first_problem(error: ValidationError) -> str:
    if error.error_count() > MOST_ERRORS_READ:
        return "it has thousands of faults"
    problem = error.errors(include_input=False)[0]
    field = "".join(f"{part!r:.40}: " for part in problem["loc"])
    return field + problem["msg"].partition(" at line ")[0]
