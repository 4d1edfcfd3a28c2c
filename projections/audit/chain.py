"""Checking that each event follows the one before, and that the log holds the checkpoints kept of it."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from datetime import UTC, datetime

from ledger.store.chain import FIRST_PREVIOUS_HASH, link
from ledger.store.records import Recorded
from projections.audit.checkpoints import Checkpoint
from projections.audit.faults import Fault

Batches = AsyncGenerator[list[Recorded]]


class Chain:
    """`position` and `hash` are those of the last event found sound."""

    def __init__(self, checkpoints: Iterable[Checkpoint] = ()) -> None:
        self.position = 0
        self.hash = FIRST_PREVIOUS_HASH
        self._recorded_at = datetime.min.replace(tzinfo=UTC)
        self._vouched_for = 0
        self._kept: dict[int, set[bytes]] = defaultdict(set)
        for checkpoint in checkpoints:
            self._kept[checkpoint.position].add(bytes.fromhex(checkpoint.hash))

    async def sound(self, batches: Batches) -> Batches:
        """Passes on the events before a fault and only then raises it, as a later check may find an earlier one."""
        async with aclosing(batches):
            async for batch in batches:
                began = self.position
                try:
                    for event in batch:
                        self._follow(event)
                except Fault:
                    if self.position > began:
                        yield batch[: self.position - began]
                    raise
                yield batch

    def end(self) -> None:
        if (furthest := max(self._kept, default=0)) > self.position:
            detail = f"The log ends before this event, and a checkpoint was taken at {furthest}. Its tail is missing."
            raise Fault("checkpoints", self.position + 1, detail)
        if not self.position:
            raise Fault("chain", 1, "The log is empty, and a ledger's never is.")

    def _follow(self, event: Recorded) -> None:
        position = self.position + 1
        if event.position != position:
            raise Fault("chain", position, f"This event is missing or out of order: {event.position} is in its place.")
        if link(self.hash, event) != event.hash:
            raise Fault("chain", position, "The hash does not match. This event was edited, or follows another.")
        if event.recorded_at < self._recorded_at:
            raise Fault("chain", position, "This event was recorded earlier than the one before it.")
        if position in self._kept:
            if self._kept[position] != {event.hash}:
                detail = (
                    f"The hash is not the checkpoint's. Something from position {self._vouched_for + 1} to here was "
                    "changed and the chain recomputed, or the checkpoint is of another ledger."
                )
                raise Fault("checkpoints", position, detail)
            self._vouched_for = position
        self.position, self.hash, self._recorded_at = position, event.hash, event.recorded_at
