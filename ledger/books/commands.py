"""What a bookkeeper does: set the opening balance, close and reopen periods, name the accounts."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from ledger.books import rules as bookkeeping
from ledger.books.requests import AccountNames, OpeningBalance, Reopening
from ledger.books.rules import BOOKS_STREAM, Bookkeeping
from ledger.books.streams import read_bookkeeping
from ledger.books.views import books_view
from ledger.domain.events import books
from ledger.domain.events.base import Event
from ledger.domain.refusals import invalid
from ledger.service.runner import Answer, Caller, CommandRunner, Plan
from ledger.store.records import Write

Decide = Callable[[Bookkeeping], Awaitable[list[Event]]]


class Bookkeeper:
    """`moved_before` tells what the books now hold from before an opening balance."""

    def __init__(self, log: CommandRunner, moved_before: Callable[[books.OpeningBalanceSet], Awaitable[int]]) -> None:
        self._log = log
        self._moved_before = moved_before

    async def set_opening(self, caller: Caller, request: OpeningBalance) -> Answer:
        opening = books.OpeningBalanceSet(amount=request.amount, currency=request.currency, at=request.at)

        async def decide(kept: Bookkeeping) -> list[Event]:
            self.require_past("at", request.at)
            return bookkeeping.set_opening(kept, opening, await self._moved_before(opening))

        return await self._change(caller, decide)

    async def keep_openings(self, caller: Caller) -> None:
        """Call this after recording anything that may be older than an opening balance."""
        await self._change(caller, self._offsets)

    async def close(self, caller: Caller, until: datetime, closed: Callable[[], Awaitable[Event]]) -> Answer:
        """`closed` gives the event, or refuses."""

        async def decide(kept: Bookkeeping) -> list[Event]:
            self.require_past("to", until)
            if kept.closed_at(until):
                return []
            event = await closed()
            return [*await self._offsets(kept), event]

        return await self._change(caller, decide)

    async def reopen(self, caller: Caller, request: Reopening) -> Answer:
        async def decide(kept: Bookkeeping) -> list[Event]:
            is_closed = kept.closed_until and kept.closed_until > request.start
            return [books.BooksReopened(since=request.start, reason=request.reason)] if is_closed else []

        return await self._change(caller, decide)

    async def name_accounts(self, caller: Caller, request: AccountNames) -> Answer:
        async def decide(kept: Bookkeeping) -> list[Event]:
            bookkeeping.check_names("names", request.format, request.names)
            is_news = not request.names.items() <= kept.names[request.format].items()
            return [books.AccountsNamed(package=request.format, names=request.names)] if is_news else []

        return await self._change(caller, decide)

    async def _offsets(self, kept: Bookkeeping) -> list[Event]:
        events: list[Event] = []
        for opening in kept.openings.values():
            events += bookkeeping.keep_opening(kept, opening, await self._moved_before(opening))
        return events

    async def _change(self, caller: Caller, decide: Decide) -> Answer:
        async def plan() -> Plan:
            kept = await read_bookkeeping(self._log.store)
            write = Write(BOOKS_STREAM, kept.version, await decide(kept))
            for event in write.events:
                kept.take(event, position=0)  # the view shows no positions
            return Plan([write], Answer.of(200, books_view(kept), "/v1/books"))

        return await self._log.command(caller, plan)

    def require_past(self, field: str, moment: datetime) -> None:
        if moment > self._log.now():
            raise invalid(field, "must not lie in the future")
