"""Keeps a storm of retries from feeding itself.

Served all at once, each retry would outlast its caller's timeout, and be sent again. So retries take turns, the newest
first, as its caller will wait longest yet, and fewer go at once while their callers hang up. This only orders the work:
no rule rests on it.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ledger.domain.refusals import Code, Refusal
from ledger.providers.stripe.transport import RawRequest

_MOST_AT_ONCE = 16
_LONGEST_TURN_SECONDS = 1  # after which the call goes on, and is most likely only waiting for Stripe
_LONGEST_WAIT_SECONDS = 30
_REMEMBERED = 10_000


class Retries:
    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._waiting: dict[asyncio.Future[None], None] = {}
        self._running: set[asyncio.Future[None]] = set()
        self._at_once = _MOST_AT_ONCE

    @asynccontextmanager
    async def turn(self, request: RawRequest, until_hung_up: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
        """A first call never waits. A retry whose caller leaves while it waits is never begun."""
        if not self._was_seen(hash((request.path, request.query, request.body))):
            yield
            return
        turn, hung_up = asyncio.get_running_loop().create_future(), asyncio.ensure_future(until_hung_up())
        self._waiting[turn] = None
        try:
            self._admit()
            if not turn.done():
                await _wait(turn, hung_up)
            hung_up.add_done_callback(self._adapt)
            yield
        finally:
            hung_up.cancel()
            self._end(turn)

    def _adapt(self, hung_up: asyncio.Future[object]) -> None:
        was_answered = hung_up.cancelled()
        self._at_once = min(self._at_once + 1, _MOST_AT_ONCE) if was_answered else max(self._at_once // 2, 1)
        self._admit()

    def _was_seen(self, call: int) -> bool:
        was_seen = call in self._seen
        self._seen[call] = None
        self._seen.move_to_end(call)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return was_seen

    def _admit(self) -> None:
        while self._waiting and len(self._running) < self._at_once:
            turn, _ = self._waiting.popitem()
            self._running.add(turn)
            turn.set_result(None)
            turn.get_loop().call_later(_LONGEST_TURN_SECONDS, self._end, turn)

    def _end(self, turn: asyncio.Future[None]) -> None:
        self._waiting.pop(turn, None)
        self._running.discard(turn)
        self._admit()


async def _wait(turn: asyncio.Future[None], hung_up: asyncio.Future[object]) -> None:
    await asyncio.wait((turn, hung_up), timeout=_LONGEST_WAIT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    if not turn.done():
        raise Refusal(Code.OVERLOADED, "Too many calls are being repeated. Send the request again shortly.")
