"""The provider's rate limits, shared by every process of the ledger."""

import asyncio
from datetime import timedelta

from sqlalchemy import func
from sqlalchemy.dialects.postgresql import insert

from ledger.store.database import Database
from ledger.store.tables import rate_limits

_ALL_ENDPOINTS = "*"


class Throttle:
    """Limits are in calls a second, and 0 is none."""

    def __init__(self, database: Database, endpoint_limit: float, account_limit: float = 0) -> None:
        self._database = database
        self._endpoint_limit = endpoint_limit
        self._account_limit = account_limit
        self.calls_per_second = min(filter(None, (endpoint_limit, account_limit)), default=0)
        self.waiting = 0

    async def wait_turn(self, endpoint: str) -> None:
        """The account's turn is booked only once the endpoint's has come, so one endpoint's queue delays no other."""
        self.waiting += 1
        try:
            await self._wait(endpoint, self._endpoint_limit)
            await self._wait(_ALL_ENDPOINTS, self._account_limit)
        finally:
            self.waiting -= 1

    async def _wait(self, endpoint: str, limit: float) -> None:
        """Books the next free instant, and sleeps until it."""
        if not limit:
            return
        gap = timedelta(seconds=1 / limit)
        book = (
            insert(rate_limits)
            .values(endpoint=endpoint, free_at=func.clock_timestamp() + gap)
            .on_conflict_do_update(
                index_elements=["endpoint"],
                set_={"free_at": func.greatest(rate_limits.c.free_at, func.clock_timestamp()) + gap},
            )
            .returning(rate_limits.c.free_at, func.clock_timestamp())
        )
        ((free_at, now),) = await self._database.run(book)
        await asyncio.sleep((free_at - gap - now).total_seconds())
