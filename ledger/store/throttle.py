"""The provider's rate limit, shared by every process of the ledger."""

import asyncio
from datetime import timedelta

from sqlalchemy import func
from sqlalchemy.dialects.postgresql import insert

from ledger.store.database import Database
from ledger.store.tables import rate_limits


class Throttle:
    def __init__(self, database: Database, calls_per_second: float) -> None:
        self._database = database
        self.calls_per_second = calls_per_second
        self.waiting = 0

    async def wait_turn(self, endpoint: str) -> None:
        """Books the endpoint's next free instant, and sleeps until it."""
        if not self.calls_per_second:
            return
        gap = timedelta(seconds=1 / self.calls_per_second)
        book = (
            insert(rate_limits)
            .values(endpoint=endpoint, free_at=func.clock_timestamp() + gap)
            .on_conflict_do_update(
                index_elements=["endpoint"],
                set_={"free_at": func.greatest(rate_limits.c.free_at, func.clock_timestamp()) + gap},
            )
            .returning(rate_limits.c.free_at, func.clock_timestamp())
        )
        self.waiting += 1
        try:
            ((free_at, now),) = await self._database.run(book)
            await asyncio.sleep((free_at - gap - now).total_seconds())
        finally:
            self.waiting -= 1
