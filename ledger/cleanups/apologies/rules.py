"""Who is owed an apology for a cleanup, and whose turn it is to hand one over."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from ledger.cleanups.rules import Cleanup
from ledger.domain.events import cleanups
from ledger.domain.events.base import Event

# A stream apart from the cleanup's own, so that a cancel never races with thousands of messages.
APOLOGIES_PREFIX = "apologies:"

MAX_TRIES = 8


@dataclass(slots=True)
class Apologies:
    """By payer token. The addresses are elsewhere, where they can be erased."""

    stream: str
    version: int = 0
    tries: dict[str, list[datetime]] = field(default_factory=dict)
    excused: Counter[str] = field(default_factory=Counter)
    sent: set[str] = field(default_factory=set)
    abandoned: dict[str, str] = field(default_factory=dict)
    trouble: str | None = None

    def evolve(self, event: Event, at: datetime) -> Self:
        self.version += 1
        match event:
            case cleanups.ApologyStarted():
                self.tries.setdefault(event.payer, []).append(at)
                self.trouble = None
            case cleanups.ApologySent():
                self.sent.add(event.payer)
            case cleanups.ApologyAbandoned():
                self.abandoned[event.payer] = event.cause
            case cleanups.ApologiesDelayed():
                self.trouble = event.cause
                if event.payer:
                    self.excused[event.payer] += 1
            case _:
                raise TypeError(f"{event.stored_as[0]} does not belong in {self.stream}")
        return self

    def may_try(self, payer: str, now: datetime, claim: timedelta) -> bool:
        """A try keeps every instance away for `claim`, and each later one for twice as long as the last."""
        if payer in self.sent or payer in self.abandoned:
            return False
        tries = self.tries.get(payer)
        # Either way, or a try that a fast clock stamped would hold the next back for as long as it was fast.
        return not tries or abs(now - tries[-1]) >= claim * 2 ** (len(tries) - 1)

    def is_out_of_tries(self, payer: str) -> bool:
        return len(self.tries.get(payer, ())) - self.excused[payer] >= MAX_TRIES

    def owed(self, cleanup: Cleanup) -> dict[str, list[cleanups.CleanupItem]]:
        """A payer's refunded items, once none of theirs is unsettled: each gets one message."""
        not_now = {item.payer for item in cleanup.unsettled()} | self.sent | self.abandoned.keys()
        owed = defaultdict(list)
        for item in cleanup.at("refunded") if cleanup.plan.criteria.notify else ():
            if item.payer and item.payer not in not_now:
                owed[item.payer].append(item)
        return owed
