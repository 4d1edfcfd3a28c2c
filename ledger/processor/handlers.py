"""Hands each leased subject to the code for its kind, and sees that no error loses it."""

from collections.abc import Awaitable, Callable, Mapping
from random import Random

import structlog

from ledger.domain import ids
from ledger.domain.refusals import Refusal
from ledger.processor import backoff
from ledger.processor.advance import advance
from ledger.processor.inbox import Adoption, follow_notice
from ledger.processor.run import ProcessorContext
from ledger.store.database import Database, DatabaseUnavailable
from ledger.store.inbox import NOTICE_PREFIX, read_notice
from ledger.store.records import Lease, Release

logger = structlog.get_logger()

LeaseHandler = Callable[[Lease], Awaitable[None]]


class Router:
    def __init__(
        self,
        context: ProcessorContext,
        database: Database,
        adoption: Adoption | None,
        others: Mapping[str, LeaseHandler],
    ) -> None:
        """`others` has the handlers, by prefix, for work that calls no provider."""
        self._context = context
        self._database = database
        self._adoption = adoption
        self._rng = Random()
        self._handlers: Mapping[str, LeaseHandler] = {
            **dict.fromkeys(ids.PAYMENT_STREAM_PREFIXES, self._advance),
            NOTICE_PREFIX: self._follow_notice,
            **others,
        }

    async def handle(self, lease: Lease) -> None:
        """On any error the lease is left to run out, and the work is tried again."""
        try:
            await self._handlers[lease.subject.partition(":")[0] + ":"](lease)
        except DatabaseUnavailable as outage:
            logger.warning("work_interrupted", subject=lease.subject, cause=outage.cause)
        except Refusal as refusal:
            logger.error("work_stopped", subject=lease.subject, code=refusal.code.slug, detail=refusal.detail)
        except Exception:
            logger.exception("work_failed", subject=lease.subject)

    async def _advance(self, lease: Lease) -> None:
        await advance(self._context, lease, self._rng)

    async def _follow_notice(self, lease: Lease) -> None:
        notice = await read_notice(self._database, lease.subject)
        done = notice is None or await follow_notice(self._context, notice, self._adoption)
        delay = backoff.retry_seconds(lease.tries, self._rng)
        await self._context.log.store.release(
            Release(lease.subject, 0, None if done else "lookups", delay, lease.tries + 1)
        )
