"""Reading the projections at one position, after a short wait for them to reach the head of the log."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from psycopg.errors import UndefinedTable
from pydantic import Field
from sqlalchemy import ARRAY, ColumnElement, Executable, Text, any_, literal, select
from sqlalchemy.exc import DBAPIError, ProgrammingError
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.domain.events.operations import Mode
from ledger.domain.payment import Payment
from ledger.domain.refusals import Code, Refusal
from ledger.payments.streams import PAYMENTS
from ledger.service.views import View
from ledger.store.database import AnyRow, DatabaseUnavailable
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.engine.definition import checkpoint
from projections.engine.follower import Follower
from projections.engine.rebuild import rebuild
from projections.engine.schema import is_built

PATIENCE_SECONDS = 2.0
DEFAULT_LIMIT = 50
MAX_LIMIT = 1000

_LOOK_AGAIN_SECONDS = 0.02

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Report(View):
    position: int = Field(description="The last event that this answer reflects.")
    stale: bool = Field(False, description="True if commands answered before this request may be missing.")
    stale_since: datetime | None = Field(
        None, description="If stale, when the first event after `position` was recorded."
    )


class Page(Report, Generic[Item]):
    data: list[Item]
    next_cursor: str | None = Field(None, description="Send it as `cursor` for the next page. Null on the last.")


def describe_failure(error: Refusal | DBAPIError) -> str:
    if isinstance(error, DBAPIError):
        return f"The database refused: {str(error.orig).splitlines()[0]}."
    return error.what if isinstance(error, DatabaseUnavailable) else error.detail


def among(column: ColumnElement[str], names: Iterable[str]) -> ColumnElement[bool]:
    """For a list of any length. `in_` takes a parameter for each name, and a statement may have 65,535."""
    return column == any_(literal(list(names), ARRAY(Text)))


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything read through one snapshot reflects the same position, however many charges flow meanwhile."""

    connection: AsyncConnection
    position: int
    stale: bool
    mode: Mode | None = None

    async def rows(self, query: Executable, parameters: dict[str, Any] | None = None) -> Sequence[AnyRow]:
        return (await self.connection.execute(query, parameters)).all()

    async def payments(self, streams: Iterable[str]) -> dict[str, Payment]:
        payments = {stream: Payment(stream) for stream in streams}
        query = select(events).where(among(events.c.stream, payments)).order_by(events.c.stream, events.c.version)
        for row in await self.rows(query):
            if row.position <= self.position:
                payments[row.stream] = PAYMENTS.fold(payments[row.stream], [Recorded._make(row)])
        return payments


class Reader:
    """With `project_itself`, as on the command line, it does not count on a projector being up."""

    def __init__(self, store: PostgresStore, project_itself: bool = False, mode: Mode | None = None) -> None:
        self.store = store
        self._follower = Follower(store)
        self._project_itself = project_itself
        self._mode = mode
        self._built = False
        # For a command to tell of: the position of its last stale snapshot, and why it could project no further.
        self.stale_at: int | None = None
        self.obstacle: str | None = None

    @asynccontextmanager
    async def snapshot(
        self, timeout_seconds: float | None = 60, at_least: int | None = None, catch_up_seconds: float | None = None
    ) -> AsyncIterator[Snapshot]:
        """Given `at_least`, a cut, it waits only for that position, and refuses rather than fall short of it."""
        projects = self._project_itself and await self._catch_up(catch_up_seconds)
        deadline = time.monotonic() + PATIENCE_SECONDS
        position, head = await self._standing()
        wanted = head if at_least is None else at_least
        while True:
            out_of_time = time.monotonic() > deadline
            if position is None and out_of_time:
                detail = "This release's reports are being built from the log. Charges flow meanwhile. Ask again later."
                raise Refusal(Code.REPORTS_BEHIND, self._explained(detail))
            if position is not None and (position >= wanted or out_of_time):
                async with self.store.database.transaction("REPEATABLE READ", timeout_seconds) as connection:
                    # Read again because a rebuild may just have switched to tables that are a little behind.
                    position = await _unless_replaced(connection.scalar(select(checkpoint.c.position)))
                    if position is not None and (position >= wanted or (out_of_time and at_least is None)):
                        if position < wanted:
                            self.stale_at = position
                        yield Snapshot(connection, position, position < wanted, self._mode)
                        return
                if position is not None and out_of_time:
                    detail = f"The reports have only reached position {position}. Ask again."
                    raise Refusal(Code.REPORTS_BEHIND, self._explained(detail))
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            projects = projects and await self._catch_up(catch_up_seconds)
            position, _ = await self._standing()

    async def dated(self, answer: Answer) -> Answer:
        """A stale report, with its age. Anything else is left as it is."""
        if isinstance(answer, Report) and answer.stale:
            answer.stale_since = await self.behind_since(answer.position)
        return answer

    async def behind_since(self, position: int) -> datetime | None:
        return next((event.recorded_at for event in await self.store.read_log(position, 1)), None)

    async def lag(self) -> int:
        """How many events the projections have yet to take."""
        position, head = await self._standing()
        return head - (position or 0)

    async def _catch_up(self, at_most_seconds: float | None) -> bool:
        """False if it could not. What is projected already can still be read."""
        try:
            async with asyncio.timeout(at_most_seconds):
                await rebuild(self.store, only_if_missing=True)
                await self._follower.catch_up()
        except TimeoutError:
            self.obstacle = "Catching up takes longer than this command waits."
        except (Refusal, DBAPIError) as error:
            self.obstacle = describe_failure(error)
        else:
            return True
        return False

    def _explained(self, detail: str) -> str:
        return f"{detail} {self.obstacle}" if self.obstacle else detail

    async def _standing(self) -> tuple[int | None, int]:
        """The projections' position, or None until they are built, and the head of the log."""
        self._built = self._built or await is_built(self.store.database.run)
        standing = await _unless_replaced(self._follower.standing()) if self._built else None
        if standing is None:
            return None, await self.store.head()
        place, head = standing
        return place.position, head


async def _unless_replaced(reading: Awaitable[Item]) -> Item | None:
    """For an instant, as a rebuild's switch commits, a session may look for the checkpoint in the schema that went."""
    try:
        return await reading
    except ProgrammingError as error:
        if isinstance(error.orig, UndefinedTable):
            return None
        raise
