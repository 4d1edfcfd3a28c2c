"""Turns many small calls into few statements, with no timer: a batch is whatever arrived during the last."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from typing import Generic, TypeVar

from ledger.domain.refusals import Code, Refusal
from ledger.store.database import DatabaseUnavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 500
MAX_WAITING = 20_000


class Batcher(Generic[Item, Result]):
    """`send` returns one result for each item. Items whose `claims` overlap go in separate batches."""

    def __init__(
        self,
        send: Callable[[Sequence[Item]], Awaitable[Sequence[Result]]],
        claims: Callable[[Item], Collection[Hashable]] = lambda _: (),
    ) -> None:
        self._send = send
        self._claims = claims
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise Refusal(Code.OVERLOADED, "Too much is waiting for the database. Send the request again shortly.")
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._sender is None or self._sender.done():
            self._sender = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._settle(self._take())

    def _take(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch: list[tuple[Item, asyncio.Future[Result]]] = []
        deferred: list[tuple[Item, asyncio.Future[Result]]] = []
        claimed: set[Hashable] = set()
        for _ in range(min(len(self._waiting), MAX_BATCH)):
            entry = self._waiting.popleft()
            claims = self._claims(entry[0])
            (batch if claimed.isdisjoint(claims) else deferred).append(entry)
            claimed.update(claims)
        self._waiting.extendleft(reversed(deferred))
        return batch

    async def _settle(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._send([item for item, _ in batch])
        except DatabaseUnavailable as outage:
            # Those still waiting would only meet the same outage, one timeout after another.
            _fail([*batch, *self._waiting], outage)
            self._waiting.clear()
        except Exception as error:
            if len(batch) == 1:
                _fail(batch, error)
                return
            # One bad item must not fail its neighbours.
            await self._settle(batch[: len(batch) // 2])
            await self._settle(batch[len(batch) // 2 :])
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)


def _fail(entries: Sequence[tuple[Item, asyncio.Future[Result]]], error: Exception) -> None:
    for _, future in entries:
        if not future.done():
            future.set_exception(error)
