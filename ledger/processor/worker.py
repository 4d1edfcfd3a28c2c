"""Runs leased work through Dramatiq. A message is only a hint: if it is lost, its lease runs out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

import dramatiq
import structlog
from dramatiq.asyncio import EventLoopThread, set_event_loop_thread
from dramatiq.brokers.stub import StubBroker

from ledger.store.records import Lease

logger = structlog.get_logger()

_MESSAGE_SIZE = 64

# How long Dramatiq's threads block at a time. On Redis it is also the longest pause between polls.
_POLL_MILLISECONDS = 100
_REDIS_TIMEOUT_SECONDS = 2
_BROKER_REST_SECONDS = 5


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
        self._broker_due_at = 0.0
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

    async def send(self, leases: Sequence[Lease]) -> None:
        """To any worker or, while the broker is away, to this one."""
        if time.monotonic() >= self._broker_due_at:
            try:
                await asyncio.to_thread(self._enqueue, leases)
                return
            except Exception as error:
                logger.warning("broker_unavailable", cause=type(error).__name__)
                self._broker_due_at = time.monotonic() + _BROKER_REST_SECONDS
        await self._admit(leases)

    async def stop(self) -> None:
        """Finishes the calls in flight, and what had already been handed over."""
        try:
            await asyncio.to_thread(self._threads.stop, 5000)
        except Exception as error:  # in handing back messages, whose leases will run out
            logger.warning("broker_unavailable", cause=type(error).__name__)
        while self.running:
            await asyncio.gather(*self.running.values())

    def _enqueue(self, leases: Sequence[Lease]) -> None:
        for start in range(0, len(leases), _MESSAGE_SIZE):
            self._actor.send(list(leases[start : start + _MESSAGE_SIZE]))

    async def _admit(self, leases: Sequence[tuple[str, int]]) -> None:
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
