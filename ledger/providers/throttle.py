"""The provider's rate limits, shared by every process of the ledger."""

import asyncio
from datetime import timedelta

from sqlalchemy import text

from ledger.store.database import Database

_ALL_ENDPOINTS = "*"

# Time that passes shortens the queue, and a clock that goes back cannot lengthen it: only bookings do.
_BOOK = text("""
    INSERT INTO rate_limits AS r (endpoint, booked_at, free_at) VALUES (:endpoint, now(), now() + :gap)
    ON CONFLICT (endpoint) DO UPDATE SET (booked_at, free_at) = (
        SELECT moment, moment + greatest(r.free_at - greatest(moment, r.booked_at), '0') + :gap
        FROM clock_timestamp() AS moment)
    RETURNING free_at - booked_at""")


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
        ((queue,),) = await self._database.run(_BOOK, {"endpoint": endpoint, "gap": gap})
        await asyncio.sleep((queue - gap).total_seconds())
