"""The event log, with filters."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import orjson

from api.console.routing import Pages
from api.console.visit import Page, Visit
from api.services import Services
from ledger.service.names import stream_named
from ledger.store.records import Recorded
from projections.cuts import position_as_of
from projections.log.browsing import Kind, latest_events, read_kinds

pages = Pages()
pages.search_form("/log")

_EVENTS_A_PAGE = 50
_SYSTEM_ACTORS = ("onceledger", "processor", "cleanup", "reconciler")


@pages.page("/log")
async def log(visit: Visit) -> Page:
    services, about = visit.services, visit.text("about")
    type_, actor, by_people = visit.text("type"), visit.text("actor"), bool(visit.text("people"))
    head = await services.store.head()
    after = await _last_before(visit, visit.time("from"), head) or 0
    ends = (await _last_before(visit, visit.time("to"), head), visit.number("cursor"), head)
    through = min(end for end in ends if end is not None)
    programs = (
        {*_SYSTEM_ACTORS, *(key.name for key in await services.keys.all() if key.role == "app")} if by_people else ()
    )
    history = await _history_of(services, about) if about else None

    def is_wanted(event: Kind | Recorded) -> bool:
        return type_ in (None, event.type) and actor in (None, event.actor) and event.actor not in programs

    async with services.reader.snapshot() as snapshot:
        kinds = await read_kinds(snapshot)
        if history is None:
            wanted = list(filter(is_wanted, kinds)) if type_ or actor or by_people else None
            events = await latest_events(snapshot, wanted, after, through, _EVENTS_A_PAGE + 1)
        else:
            events = [event for event in reversed(history) if after < event.position <= through and is_wanted(event)]
    return Page(
        "log.html",
        events=[(event, orjson.loads(event.data)) for event in events[:_EVENTS_A_PAGE]],
        page={"next_cursor": events[_EVENTS_A_PAGE].position if events[_EVENTS_A_PAGE:] else None},
        types=sorted({kind.type for kind in kinds}),
        actors=sorted({kind.actor for kind in kinds}),
        stale=snapshot.stale,
    )


async def _last_before(visit: Visit, moment: datetime | None, head: int) -> int | None:
    if moment is None:
        return None
    return head if moment >= visit.now else await position_as_of(visit.services.store, moment - timedelta.resolution)


async def _history_of(services: Services, name: str) -> Sequence[Recorded]:
    """By any id, a reference, or a stream's own name."""
    stream = await stream_named(services.store, name)
    return await services.store.read_stream(stream) or await services.store.read_stream(name)
