"""The shop's endpoints. The log says which exist and who changed them; a table beside it holds URLs and secrets."""

import secrets
from base64 import b64encode
from collections.abc import Collection, Sequence
from datetime import datetime
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from sqlalchemy import case, delete, func, insert, select, update

from ledger.domain.events import PaymentEvent
from ledger.domain.events.base import EVENT_CLASSES, Event
from ledger.domain.events.webhooks import (
    WebhookEndpointAdded,
    WebhookEndpointRemoved,
    WebhookResendRequested,
    WebhookSecretSet,
)
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.aggregate import Aggregate
from ledger.service.views import View
from ledger.shop_webhooks import deliveries
from ledger.shop_webhooks.deliveries import webhook_deliveries, webhook_endpoints
from ledger.store.encryption import Cipher
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded

WEBHOOKS_STREAM = "operations:webhooks"

MAX_ENDPOINTS = 16

_LOCKED = "ONCELEDGER_SECRET_KEY is missing, or is not the key that encrypted its secret"
_ROWS = select(webhook_endpoints)
_FAILED = (
    select(
        webhook_deliveries.c.endpoint_id,
        func.count(webhook_deliveries.c.due_at).label("retrying"),
        func.count().filter(webhook_deliveries.c.due_at.is_(None)).label("given_up"),
    )
    .where(webhook_deliveries.c.failures > 0)
    .group_by(webhook_deliveries.c.endpoint_id)
)


class Endpoint(NamedTuple):
    """`url` and `secret` are empty if this process's key does not open them."""

    id: str
    url: str
    secret: str
    locked_at: datetime | None
    position: int
    stopped: bool
    last_error: str | None
    resting_until: datetime | None
    origin: str
    types: tuple[str, ...]
    payments_only: bool
    created_at: datetime

    @property
    def wanted(self) -> Sequence[str]:
        """The types that it gets, or none if it gets all."""
        if not self.payments_only:
            return self.types
        return [name for (name, _), event_class in EVENT_CLASSES.items() if issubclass(event_class, PaymentEvent)]


class EndpointView(View):
    id: str
    origin: str
    types: list[str]
    payments_only: bool
    state: Literal["ok", "failing", "stopped"]
    behind: int  # events in the log that have not been considered yet
    retrying: int
    given_up: int
    last_error: str | None
    created_at: datetime


_Added = dict[str, tuple[WebhookEndpointAdded, datetime]]


def _evolve(added: _Added, event: Event, stored: Recorded) -> _Added:
    match event:
        case WebhookEndpointAdded():
            added[event.endpoint_id] = event, stored.occurred_at
        case WebhookEndpointRemoved():
            added.pop(event.endpoint_id, None)
    return added


_ENDPOINTS = Aggregate[_Added](lambda _: {}, _evolve)


class Endpoints:
    def __init__(self, store: PostgresStore, cipher: Cipher | None = None) -> None:
        self._store = store
        self._cipher = cipher

    async def live(self) -> list[Endpoint]:
        """Oldest first. With none, this costs one read of an empty table."""
        rows = {row.id: row for row in await self._store.database.run(_ROWS)}
        added = await _ENDPOINTS.load(self._store, WEBHOOKS_STREAM) if rows else {}
        return [self._open(rows[name]._asdict(), *added[name]) for name in added if name in rows]

    async def all(self) -> list[EndpointView]:
        """Without their URLs and secrets, so that anyone who reads reports may see them."""
        failed = {row.endpoint_id: (row.retrying, row.given_up) for row in await self._store.database.run(_FAILED)}
        endpoints, head = await self.live(), await self._store.head()
        return [_view(endpoint, head, *failed.get(endpoint.id, (0, 0))) for endpoint in endpoints]

    async def add(self, actor: str, url: str, origin: str, types: Sequence[str] = (), every: bool = False) -> Endpoint:
        """From now on it gets the events of `types` or, with none, those of payments or else `every` one."""
        if types and every:
            raise invalid("--all", "cannot go with --type")
        for name in types:
            _require_event_type(name)
        if same := next((endpoint for endpoint in await self.live() if endpoint.url == url), None):
            raise invalid("URL", f"is already the endpoint {same.id}. Remove that first")
        endpoint_id = f"whk_{secrets.token_hex(8)}"
        # The row sends nothing until the event below names it.
        row = {"id": endpoint_id, "encrypted": self._with_new_secret(url), "position": await self._store.head()}
        await self._store.database.run(insert(webhook_endpoints).values(row))
        added = WebhookEndpointAdded(
            endpoint_id=endpoint_id, origin=origin, types=tuple(sorted(set(types))), payments_only=not (types or every)
        )

        def add_if_room(standing: _Added) -> list[Event]:
            if len(standing) >= MAX_ENDPOINTS:
                raise invalid("URL", f"cannot be added: a ledger takes {MAX_ENDPOINTS} endpoints. Remove one first")
            return [added]

        try:
            await _ENDPOINTS.change(self._store, WEBHOOKS_STREAM, actor, add_if_room)
        except Refusal as refusal:
            if refusal.code is Code.INVALID_REQUEST:
                await self._forget(endpoint_id)
            raise
        return await self._find(endpoint_id)

    async def set_secret(self, actor: str, id_or_url: str, url: str | None, origin: str | None) -> Endpoint:
        """It keeps its place in the log and all that it has yet to take. The URL is needed if the key was lost."""
        endpoint = await self._find(id_or_url)
        if not (url := url or endpoint.url):
            raise invalid("--url", f"is needed, as {_LOCKED}")
        if origin not in (None, endpoint.origin):
            raise invalid("--url", f"must be at {endpoint.origin}. For another place, add an endpoint")
        await self.store_secret(actor, endpoint.id, self._with_new_secret(url))
        return await self._find(endpoint.id)

    async def store_secret(self, actor: str, endpoint_id: str, encrypted: str) -> None:
        renew = update(webhook_endpoints).values(encrypted=encrypted, locked_at=None)
        await self._record(actor, WebhookSecretSet(endpoint_id=endpoint_id))
        await self._store.database.run(renew.where(webhook_endpoints.c.id == endpoint_id))

    async def mark_locked(self, endpoint_ids: Collection[str]) -> None:
        """These, and no others, are what a worker's key does not open. The alarm stands while there are any."""
        c = webhook_endpoints.c
        since = case((c.id.in_(endpoint_ids), func.coalesce(c.locked_at, func.now())))
        await self._store.database.run(update(webhook_endpoints).values(locked_at=since))

    async def remove(self, actor: str, id_or_url: str) -> Endpoint:
        endpoint = await self._find(id_or_url)
        await self._record(actor, WebhookEndpointRemoved(endpoint_id=endpoint.id))
        await self._forget(endpoint.id)
        return endpoint

    async def resend(self, actor: str, id_or_url: str, from_position: int | None = None) -> Endpoint:
        """Makes what the endpoint has not taken due now, along with every event from `from_position` on."""
        endpoint = await self._find(id_or_url)
        if endpoint.locked_at:
            raise invalid("ENDPOINT", f"is stopped, as {_LOCKED}. See `onceledger webhooks set-secret`")
        if from_position is not None and not 1 <= from_position <= (head := await self._store.head()):
            raise invalid("--from-position", f"must be between 1 and {head}, the log's last position")
        await self._record(actor, WebhookResendRequested(endpoint_id=endpoint.id, from_position=from_position))
        await deliveries.resend(self._store.database, endpoint.id, from_position)
        return endpoint

    async def _forget(self, endpoint_id: str) -> None:
        forget = delete(webhook_endpoints).where(webhook_endpoints.c.id == endpoint_id)
        await self._store.database.run(forget, timeout_seconds=None)

    def _open(self, columns: dict[str, Any], added: WebhookEndpointAdded, at: datetime) -> Endpoint:
        encrypted = columns.pop("encrypted")
        url, secret = (self._cipher and self._cipher.decrypt(encrypted)) or ("", "")
        return Endpoint(**columns, **added.model_dump(exclude={"endpoint_id"}), url=url, secret=secret, created_at=at)

    def _with_new_secret(self, url: str) -> str:
        if self._cipher is None:
            advice = "Set it on every instance, to 32 characters or more: `openssl rand -hex 32` makes one."
            raise Refusal(
                Code.INVALID_REQUEST, f"An endpoint's secret is encrypted with ONCELEDGER_SECRET_KEY. {advice}"
            )
        return self._cipher.encrypt(url, "whsec_" + b64encode(secrets.token_bytes(32)).decode())

    async def _find(self, id_or_url: str) -> Endpoint:
        for endpoint in await self.live():
            if id_or_url and id_or_url in (endpoint.id, endpoint.url):
                return endpoint
        raise Refusal(Code.NOT_FOUND, "No endpoint has this id or URL. See `onceledger webhooks list`.")

    async def _record(self, actor: str, event: Event) -> None:
        await _ENDPOINTS.change(self._store, WEBHOOKS_STREAM, actor, lambda _: [event])


def _view(endpoint: Endpoint, head: int, retrying: int, given_up: int) -> EndpointView:
    failing = retrying or given_up
    return EndpointView(
        id=endpoint.id,
        origin=endpoint.origin,
        types=list(endpoint.types),
        payments_only=endpoint.payments_only,
        state="stopped" if endpoint.stopped or endpoint.locked_at else "failing" if failing else "ok",
        behind=head - endpoint.position,
        retrying=retrying,
        given_up=given_up,
        last_error=_LOCKED if endpoint.locked_at else endpoint.last_error if failing else None,
        created_at=endpoint.created_at,
    )


def _require_event_type(name: str) -> None:
    known = {stored_name for stored_name, _ in EVENT_CLASSES}
    if name not in known:
        near = get_close_matches(name, known, n=1)
        advice = f"Did you mean {near[0]}?" if near else "They have names like ChargeSucceeded."
        raise invalid("--type", f"no event is called {name[:60]!r}. {advice}")
