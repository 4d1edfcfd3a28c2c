"""A whole list as it stood at one position, in flat memory.

Which objects it holds is noted in a temporary file, so that a slow reader keeps no transaction open.
"""

from collections.abc import AsyncGenerator
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Generic

import orjson

from ledger.domain.events.operations import Mode
from ledger.domain.payment import Payment
from ledger.payments.streams import PAYMENTS
from ledger.store.records import Store
from projections.engine.reader import Snapshot
from projections.lists.kinds import Entry, Shown
from projections.lists.selection import Selection, hash_at

# Commands share the event loop, and wait while a batch is folded.
_BATCH = 200
_IN_MEMORY_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class WholeList(Generic[Shown]):
    selection: Selection[Shown]
    position: int
    hash: str
    mode: Mode | None
    count: int
    _noted: IO[bytes]

    async def batches(self, store: Store) -> AsyncGenerator[list[Entry | str]]:
        """It can be read once. A refund or dispute that was removed comes as its id alone."""
        with self._noted:
            for line in self._noted:
                rows = orjson.loads(line)
                streams = list({stream for _, stream, _, removed in rows if not removed})
                payments = {
                    stream: PAYMENTS.fold(Payment(stream), (e for e in history if e.position <= self.position))
                    for stream, history in zip(streams, await store.read_streams(streams), strict=True)
                }
                yield [
                    key if removed else Entry(key, payments[stream], payments[stream].charge(charge_id))
                    for key, stream, charge_id, removed in rows
                ]


async def read_whole(snapshot: Snapshot, selection: Selection[Shown]) -> WholeList[Shown]:
    order: list[Any] = [column.desc() if selection.descending else column for column in selection.order]
    query = selection.columns(selection.order[1]).where(selection.condition).order_by(*order)
    count = 0
    with ExitStack() as on_failure:
        noted = on_failure.enter_context(SpooledTemporaryFile(_IN_MEMORY_BYTES))
        async with snapshot.connection.stream(query.execution_options(yield_per=10 * _BATCH)) as result:
            async for rows in result.partitions(_BATCH):
                noted.write(orjson.dumps([tuple(row) for row in rows], option=orjson.OPT_APPEND_NEWLINE))
                count += len(rows)
        digest = await hash_at(snapshot, snapshot.position) or ""
        on_failure.pop_all()
    noted.seek(0)
    return WholeList(selection, snapshot.position, digest, snapshot.mode, count, noted)
