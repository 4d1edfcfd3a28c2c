"""The event log, and what people did, with filters."""

from datetime import datetime, timedelta

import orjson
from fastapi import Response

from api.console.guards import CanRead, console_router, search_by_form
from api.console.rendering import render
from api.console.request import ConsoleRequest
from api.wiring import Services
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain.provider_records import entry_stream
from ledger.payments.names import stream_named
from ledger.store.records import Recorded
from projections.engine.cuts import position_as_of
from projections.event_index.action_listing import ActionFilter, latest_actions, read_choices
from projections.event_index.browsing import EventKind, latest_events, read_kinds

router = console_router()
router.post("/log")(search_by_form)

_ROWS_A_PAGE = 50
_ACTIONS = {
    "AccountsNamed": "Named accounts",
    "ApiKeyCreated": "Made a key",
    "ApiKeyRevoked": "Revoked a key",
    "BacklogCanceled": "Dropped a backlog",
    "BooksClosed": "Closed the books",
    "BooksReopened": "Reopened the books",
    "CancelRequested": "Asked to cancel",
    "CaptureRequested": "Captured",
    "CatchUpSkipped": "Skipped catching up",
    "ChargeCanceled": "Cancelled",
    "ChargeRequested": "Asked to charge",
    "CleanupApplied": "Applied a cleanup",
    "CleanupCanceled": "Cancelled a cleanup",
    "CleanupPlanned": "Planned a cleanup",
    "DismissalUndone": "Undid a dismissal",
    "DuplicateDismissed": "Dismissed a duplicate",
    "FlagSet": "Set a flag",
    "Import": "Imported an export",
    "OpeningBalanceSet": "Set an opening balance",
    "PayersErased": "Erased addresses",
    "ProcessingPaused": "Paused",
    "ProcessingResumed": "Resumed",
    "Reconciliation": "Reconciled and recorded",
    "RefreshRequested": "Asked the provider",
    "RefundRequested": "Asked to refund",
    "Restore": "Restored a backup",
    "ReviewResolved": "Resolved a review",
    "WebhookEndpointAdded": "Added an endpoint",
    "WebhookEndpointRemoved": "Removed an endpoint",
    "WebhookResendRequested": "Resent webhooks",
    "WebhookSecretSet": "Set a webhook secret",
}


@router.get("/log")
async def log(console: CanRead) -> Response:
    services, about = console.services, console.text("about")
    head = await services.store.head()
    after = await _last_before(console, console.time("from"), head) or 0
    ends = (await _last_before(console, console.time("to"), head), console.number("cursor"), head)
    through = min(end for end in ends if end is not None)
    stream = await _stream_of(services, about) if about else None
    wanted = ActionFilter(after, through, console.text("type"), console.text("actor"), stream)
    return await (_actions if console.text("people") else _events)(console, wanted)


async def _events(console: ConsoleRequest, wanted: ActionFilter) -> Response:
    def is_wanted(event: EventKind | Recorded) -> bool:
        return wanted.kind in (None, event.type) and wanted.actor in (None, event.actor)

    history = await console.services.store.read_stream(wanted.stream) if wanted.stream else None
    async with console.services.reader.snapshot() as snapshot:
        kinds = await read_kinds(snapshot)
        if history is None:
            chosen = list(filter(is_wanted, kinds)) if wanted.kind or wanted.actor else None
            events = await latest_events(snapshot, chosen, wanted.after, wanted.through, _ROWS_A_PAGE + 1)
        else:
            events = [e for e in reversed(history) if wanted.after < e.position <= wanted.through and is_wanted(e)]
    return await render(
        console,
        "log.html",
        events=[(event, orjson.loads(event.data)) for event in events[:_ROWS_A_PAGE]],
        page={"next_cursor": events[_ROWS_A_PAGE].position if events[_ROWS_A_PAGE:] else None},
        types=sorted({(kind.type, kind.type) for kind in kinds}),
        actors=sorted({kind.actor for kind in kinds}),
        stale=snapshot.stale,
    )


async def _actions(console: ConsoleRequest, wanted: ActionFilter) -> Response:
    async with console.services.reader.snapshot() as snapshot:
        kinds, actors = await read_choices(snapshot)
        actions = await latest_actions(snapshot, wanted, _ROWS_A_PAGE + 1)
    return await render(
        console,
        "actions.html",
        actions=[(action, orjson.loads(action.first.data)) for action in actions[:_ROWS_A_PAGE]],
        page={"next_cursor": actions[_ROWS_A_PAGE].first.position if actions[_ROWS_A_PAGE:] else None},
        action_labels=_ACTIONS,
        types=sorted(((kind, _ACTIONS.get(kind, kind)) for kind in kinds), key=lambda choice: choice[1]),
        actors=sorted(actors),
        stale=snapshot.stale,
    )


async def _last_before(console: ConsoleRequest, moment: datetime | None, head: int) -> int | None:
    if moment is None:
        return None
    return (
        head if moment >= console.now else await position_as_of(console.services.store, moment - timedelta.resolution)
    )


async def _stream_of(services: Services, name: str) -> str:
    """By any id, a reference, or a stream's own name."""
    for stream in (await stream_named(services.store, name), entry_stream(name), CLEANUP_PREFIX + name):
        if await services.store.read_stream(stream):
            return stream
    return name
