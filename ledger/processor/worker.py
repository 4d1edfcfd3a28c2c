"""Runs leased work through Dramatiq. A message is only a hint: if it is lost, its lease runs out."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

import dramatiq
import structlog
from dramatiq.brokers.stub import StubBroker

from ledger.domain.refusals import Refusal
from ledger.store.database import DatabaseUnavailable
from ledger.store.records import Lease

logger = structlog.get_logger()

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
    """Works on up to `concurrency` subjects at once, on the event loop that makes it."""

    def __init__(self, broker: dramatiq.Broker, handle: Callable[[Lease], Awaitable[None]], concurrency: int) -> None:
        self._handle = handle
        self.concurrency = concurrency
        self.running: dict[str, float] = {}  # when each began, by the monotonic clock
        self.failed: list[str] = []
        self.arrivals = 0
        self.changed = asyncio.Event()
        self._broker_due_at = 0.0
        self._slots = asyncio.Semaphore(concurrency)
        self._tasks = asyncio.TaskGroup()
        loop = asyncio.get_running_loop()

        @dramatiq.actor(broker=broker, queue_name="advance")
        def advance(leases: list[tuple[str, int]]) -> None:
            """Hands the work to the loop that has the connections, and returns once all of it has begun."""
            asyncio.run_coroutine_threadsafe(self._admit(leases), loop).result()

        self._actor = advance

    @asynccontextmanager
    async def consuming(self) -> AsyncIterator[None]:
        """Leaving it finishes the calls in flight, and what had already been handed over."""
        # No slow call holds up the actor, so one thread serves.
        consumer = dramatiq.Worker(self._actor.broker, worker_threads=1, worker_timeout=_POLL_MILLISECONDS)
        async with self._tasks:
            consumer.start()
            try:
                yield
            finally:
                try:
                    await asyncio.to_thread(consumer.stop, 5000)
                except Exception as error:  # in handing back messages, whose leases will run out
                    logger.warning("broker_unavailable", cause=type(error).__name__)

    async def send(self, leases: Sequence[Lease]) -> None:
        """In one message, to any worker or, while the broker is away, to this one."""
        if time.monotonic() >= self._broker_due_at:
            try:
                await asyncio.to_thread(self._actor.send, list(leases))
                return
            except Exception as error:
                logger.warning("broker_unavailable", cause=type(error).__name__)
                self._broker_due_at = time.monotonic() + _BROKER_REST_SECONDS
        await self._admit(leases)

    async def _admit(self, leases: Sequence[tuple[str, int]]) -> None:
        for subject, tries in leases:
            await self._slots.acquire()
            self.arrivals += 1
            # A second run on a subject would be harmless, and no use.
            if subject in self.running:
                self._slots.release()
            else:
                self.running[subject] = time.monotonic()
                self._tasks.create_task(self._run(Lease(subject, tries)))
        self.changed.set()

    async def _run(self, lease: Lease) -> None:
        """On any error the lease is left to run out, and the work is tried again."""
        try:
            await self._handle(lease)
        except DatabaseUnavailable as outage:
            logger.warning("work_interrupted", subject=lease.subject, cause=outage.cause)
        except Refusal as refusal:
            logger.error("work_stopped", subject=lease.subject, code=refusal.code.slug, detail=refusal.detail)
            self.failed.append(lease.subject)
        except Exception:
            logger.exception("work_failed", subject=lease.subject)
            self.failed.append(lease.subject)
        finally:
            del self.running[lease.subject]
            self._slots.release()
            self.changed.set()
