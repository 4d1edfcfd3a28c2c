"""Reading the projections at one position, after a short wait for them to reach the head of the log."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import Field
from sqlalchemy import Executable, any_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.domain.payment import Payment
from ledger.service.log import fold
from ledger.service.views import View
from ledger.store.database import AnyRow
from ledger.store.postgres import NAMES, PostgresStore, as_json
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.projection import checkpoint
from projections.runner import Runner

PATIENCE_SECONDS = 2.0
DEFAULT_LIMIT = 50
MAX_LIMIT = 1000

Item = TypeVar("Item")


class Report(View):
    position: int = Field(description="The last event that this answer reflects.")
    stale: bool = Field(False, description="True if commands answered before this request may be missing.")


class Page(Report, Generic[Item]):
    data: list[Item]
    next_cursor: str | None = Field(None, description="Send it as `cursor` for the next page. Null on the last.")


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything read through one snapshot reflects the same position, however many charges flow meanwhile."""

    connection: AsyncConnection
    position: int
    stale: bool

    async def rows(self, query: Executable, parameters: dict[str, Any] | None = None) -> Sequence[AnyRow]:
        return (await self.connection.execute(query, parameters)).all()

    async def payments(self, streams: Iterable[str]) -> dict[str, Payment]:
        payments = {stream: Payment(stream) for stream in streams}
        query = select(events).where(events.c.stream == any_(NAMES)).order_by(events.c.stream, events.c.version)
        for row in await self.rows(query, {"names": as_json(list(payments))}):
            if row.position <= self.position:
                payments[row.stream] = fold(payments[row.stream], [Recorded._make(row)])
        return payments


class Reader:
    """With `project_itself`, as on the command line, it does not count on a projector being up."""

    def __init__(self, store: PostgresStore, project_itself: bool = False) -> None:
        self.store = store
        self._runner = Runner(store)
        self._project_itself = project_itself

    @asynccontextmanager
    async def snapshot(self, timeout_seconds: float | None = 60) -> AsyncIterator[Snapshot]:
        head = await self.store.head()
        if self._project_itself:
            await self._runner.catch_up(head)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while await self._runner.position() < head and time.monotonic() < deadline:
            await asyncio.sleep(0.025)
        async with self.store.database.transaction("REPEATABLE READ", timeout_seconds) as connection:
            position = (await connection.execute(select(checkpoint.c.position))).scalar_one()
            yield Snapshot(connection, position, position < head)

    async def lag(self) -> int:
        """How many events the projections have yet to take."""
        position = await self._runner.position()
        return await self.store.head() - position
