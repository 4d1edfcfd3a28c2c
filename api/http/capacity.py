"""How much one process takes on at once. Each kind of request has room of its own, so none can starve another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ledger.domain.refusals import Code, Refusal


@dataclass(slots=True)
class Capacity:
    of: str
    most: int
    used: int = 0

    @contextmanager
    def taken(self, amount: int = 1) -> Iterator[None]:
        """Refuses at once when full: a queue would only move the wait to where the caller cannot see it."""
        if self.used + amount > self.most:
            raise Refusal(Code.OVERLOADED, f"Too many {self.of} are under way. Send the request again shortly.")
        self.used += amount
        try:
            yield
        finally:
            self.used -= amount


COMMANDS = Capacity("commands", 2048)
BATCHES = Capacity("batches", 8)
QUERIES = Capacity("queries", 1024)
LONG_POLLS = Capacity("long polls", 4096)
# Every append wakes each of these, and so costs the process that many answers.
FOLLOWERS = Capacity("long polls of the log", 32)
LARGE_BODY_BYTES = Capacity("large uploads", 64 * 1024 * 1024)
