"""Leases due work, no more than this process could begin at once, and sends it to the broker."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable

import structlog

from ledger.domain.refusals import Refusal
from ledger.processor.leases import LEASE_SECONDS
from ledger.processor.run import ProcessorContext
from ledger.processor.worker import Worker
from ledger.providers.throttle import Throttle
from ledger.store.tail import POLL_SECONDS, Tail, wait_for

logger = structlog.get_logger()

# Sent work that has not turned up here by then went to another worker, or was lost.
_TRANSIT_SECONDS = 0.15
# Nothing announces that a dead worker's leases have run out.
_LONGEST_REST_SECONDS = 1

# A worker short of CPU comes round slowly, so it takes on little, and a checkout shares it with few. One that is only
# waiting for the provider comes round quickly, and fills up.
_MOST_AT_ONCE = 64


class Dispatcher:
    def __init__(self, context: ProcessorContext, tail: Tail, worker: Worker, throttle: Throttle) -> None:
        self._context = context
        self._store = context.log.store
        self._tail = tail
        self._worker = worker
        self._throttle = throttle
        self._in_transit: deque[float] = deque()  # when each lease was sent
        self._arrivals_seen = 0
        self._sent_at = 0.0
        self._rounds = itertools.count()

    async def run(self, stop: asyncio.Event, on_round: Callable[[], None]) -> None:
        woken_at = time.monotonic()
        with self._tail.subscription(self._worker.changed, stop) as wake:
            while not stop.is_set():
                wake.clear()
                on_round()
                try:
                    await self._dispatch()
                except Refusal as refusal:
                    logger.warning("dispatch_waiting", code=refusal.code.slug, cause=getattr(refusal, "cause", None))
                    await wait_for(stop, POLL_SECONDS)
                await wait_for(wake, self._rest_seconds(woken_at))
                if wake.is_set():
                    woken_at = time.monotonic()

    def _rest_seconds(self, woken_at: float) -> float:
        """Nothing announces that a retry has fallen due. The longer all has been quiet, the less it can hurry."""
        if self._throttle.waiting or self._in_transit:
            return 0.05
        return min(0.25 + (time.monotonic() - woken_at) / 4, self._tail.poll_seconds, _LONGEST_REST_SECONDS)

    async def _dispatch(self) -> None:
        room = min(self._room(), _MOST_AT_ONCE)
        # When busy, wait for enough room to be worth a statement.
        worthwhile = min(self._worker.concurrency // 8, _MOST_AT_ONCE)
        if room <= 0 or (room < worthwhile and time.monotonic() - self._sent_at < 0.02):
            return
        controls = await self._context.controls()
        lanes, turn = controls.open_lanes(), next(self._rounds)
        # Every lane gets to go first. Now and then the newest work does, so that no backlog buries a checkout.
        first = turn % len(lanes)
        leases = await self._store.lease(lanes[first:] + lanes[:first], room, LEASE_SECONDS, newest_first=turn % 5 < 2)
        if leases:
            self._sent_at = time.monotonic()
            self._in_transit += [self._sent_at] * len(leases)
            await self._worker.send(leases)

    def _room(self) -> int:
        arrived, self._arrivals_seen = self._worker.arrivals - self._arrivals_seen, self._worker.arrivals
        overdue = time.monotonic() - _TRANSIT_SECONDS
        while self._in_transit and (arrived > 0 or self._in_transit[0] < overdue):
            self._in_transit.popleft()
            arrived -= 1
        room = self._worker.concurrency - len(self._worker.running)
        if self._throttle.calls_per_second:
            # Work that would only queue for the rate limit is better left in the table, where order can change.
            room = min(room, int(self._throttle.calls_per_second) + 1 - self._throttle.waiting)
        return room - len(self._in_transit)
