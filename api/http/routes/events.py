"""The log itself."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

from fastapi import Query

from api.http.guards import Call, Routes
from api.http.parameters import Limit, WaitSeconds
from api.http.waiting import poll
from ledger.access.rules import Permission
from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.views import EventView, event_view
from ledger.store.batching import Batcher
from ledger.store.chain import HEX_HASH
from ledger.store.postgres import PostgresStore
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Events")

# Of the pool of long polls. Every append wakes each follower of the log, and costs the process an answer.
PLACES = 50

Position = Annotated[int, Query(ge=0, lt=2**63)]
PositionCursor = Annotated[int | None, Query(ge=0, lt=2**63, description="The `next_cursor` of the page before.")]
Hash = Annotated[str | None, Query(pattern=HEX_HASH, description="The hash that you saw at `after`.")]


@routes.query("/v1/events", Permission.READ_CHARGES, (Code.LOG_DIVERGED,))
async def list_events(
    call: Call,
    after: Position = 0,
    after_hash: Hash = None,
    wait: WaitSeconds = 0,
    limit: Limit = DEFAULT_LIMIT,
    cursor: PositionCursor = None,
) -> Page[EventView]:
    """The log, oldest first. An `app` key sees only payments. Go on from `position`."""
    reads = _shared_reads(call.services.store)
    if after_hash is not None:
        if after == 0:
            raise invalid("after_hash", "needs the `after` that it belongs to")
        if [event.hash for event in await reads.submit((after - 1, 1))] != [after_hash.lower()]:
            detail = "Another event, or none, now has that position, as after a restore. Read again from earlier."
            raise Refusal(Code.LOG_DIVERGED, detail)
    position = after if cursor is None else cursor
    sees_all = call.key.may(Permission.READ_ALL)

    async def read() -> Page[EventView]:
        nonlocal position
        while True:
            found = await reads.submit((position, limit + 1))
            page, more = found[:limit], len(found) > limit
            position = page[-1].position if page else position
            data = [event for event in page if sees_all or ids.is_payment_stream(event.stream)]
            if data or not more:
                return Page[EventView](data=data, next_cursor=str(position) if more else None, position=position)

    if not wait:
        return await read()
    with call.services.tail.subscription() as grown:
        return await poll(read, lambda page: bool(page.data), grown, wait, call.services.tail.poll_seconds, PLACES)


@routes.query("/v1/charges/{charge_id}/events", Permission.READ_CHARGES)
async def list_charge_events(
    call: Call, charge_id: str, limit: Limit = DEFAULT_LIMIT, cursor: PositionCursor = None
) -> Page[EventView]:
    """The history of the charge's reference, oldest first."""
    payment, _ = await call.services.payments.find_charge(charge_id)
    history = await call.services.store.read_stream(payment.stream)
    rest = [event for event in history if event.position > (cursor or 0)]
    next_cursor = str(rest[limit - 1].position) if len(rest) > limit else None
    data = [event_view(event) for event in rest[:limit]]
    return Page[EventView](data=data, next_cursor=next_cursor, position=history[-1].position)


@lru_cache(maxsize=1)
def _shared_reads(store: PostgresStore) -> Batcher[tuple[int, int], list[EventView]]:
    """Followers of the log all wake together and ask for the same page. However many, they use one connection."""

    async def read(spans: Sequence[tuple[int, int]]) -> list[list[EventView]]:
        pages = {span: [event_view(event) for event in await store.read_log(*span)] for span in set(spans)}
        return [pages[span] for span in spans]

    return Batcher(read)
