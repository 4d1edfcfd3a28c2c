"""How much one process takes on at once. Plain reads need no pool: the database's own queue turns them away."""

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
    def taken(self, places: int = 1) -> Iterator[None]:
        """Refuses at once when full: a queue would only move the wait to where the caller cannot see it.

        What takes several places may fill only half, so that it never crowds out a checkout.
        """
        if self.used + places > (self.most if places == 1 else self.most // 2):
            raise Refusal(Code.OVERLOADED, f"Too many {self.of} are under way. Send the request again shortly.")
        self.used += places
        try:
            yield
        finally:
            self.used -= places


COMMANDS = Capacity("commands", 4096)
LONG_POLLS = Capacity("long polls", 4096)
