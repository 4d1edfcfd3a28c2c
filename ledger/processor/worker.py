"""Runs leased work through Dramatiq. A message is only a hint: if it is lost, its lease runs out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

import dramatiq
from dramatiq.asyncio import EventLoopThread, set_event_loop_thread
from dramatiq.brokers.stub import StubBroker

from ledger.store.records import Lease

# How long Dramatiq's threads block at a time. On Redis it is also the longest pause between polls.
_POLL_MILLISECONDS = 100
_REDIS_TIMEOUT_SECONDS = 2


def make_broker(url: str | None, ledger_id: str) -> dramatiq.Broker:
    """No middleware: the work row owns the retries, and HTTP and statement timeouts bound the time."""
    if url is None:
        return StubBroker(middleware=[])
    import redis
    from dramatiq.brokers.redis import RedisBroker

    client = redis.Redis.from_url(
        url, socket_timeout=_REDIS_TIMEOUT_SECONDS, socket_connect_timeout=_REDIS_TIMEOUT_SECONDS
    )
    return RedisBroker(client=client, namespace=f"onceledger-{ledger_id}", middleware=[])  # type: ignore[no-untyped-call]


class Worker:
    """Works on up to `concurrency` subjects at once, on the event loop that starts it."""

    def __init__(self, broker: dramatiq.Broker, handle: Callable[[Lease], Awaitable[None]], concurrency: int) -> None:
        self._handle = handle
        self.concurrency = concurrency
        self.running: dict[str, asyncio.Task[None]] = {}
        self.arrivals = 0
        self.changed = asyncio.Event()
        self._slots = asyncio.Semaphore(concurrency)
        self._actor = dramatiq.actor(actor_name="advance", queue_name="advance", broker=broker)(self._admit)
        # The actor returns once its work has begun, so one thread serves, and a slow call holds up no message.
        self._threads = dramatiq.Worker(broker, worker_threads=1, worker_timeout=_POLL_MILLISECONDS)

    def start(self) -> None:
        # The AsyncIO middleware would run actors on a second loop, apart from this one's connections and batches.
        bridge = EventLoopThread(logging.getLogger(__name__))
        bridge.loop.close()
        bridge.loop = asyncio.get_running_loop()
        set_event_loop_thread(bridge)
        self._threads.start()

    def send(self, leases: Sequence[Lease]) -> None:
        """Blocks while the broker answers."""
        self._actor.send(list(leases))

    async def stop(self) -> None:
        """Finishes the calls in flight, and what had already been handed over."""
        await asyncio.to_thread(self._threads.stop, 5000)
        await asyncio.gather(*self.running.values())

    async def _admit(self, leases: list[tuple[str, int]]) -> None:
        for subject, tries in leases:
            await self._slots.acquire()
            self.arrivals += 1
            # A second visit to a subject would be harmless, and no use.
            if subject in self.running:
                self._slots.release()
            else:
                self.running[subject] = asyncio.create_task(self._run(Lease(subject, tries)))
        self.changed.set()

    async def _run(self, lease: Lease) -> None:
        try:
            await self._handle(lease)
        finally:
            del self.running[lease.subject]
            self._slots.release()
            self.changed.set()
