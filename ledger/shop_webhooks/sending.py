"""Delivers the log to one endpoint. Any number of instances may do so at once, and any may stop at any line."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from random import Random

import aiohttp
import orjson
import structlog
from standardwebhooks import Webhook

from ledger.controls.rules import Controls
from ledger.service.runner import utc_now
from ledger.service.views import event_view
from ledger.shop_webhooks import deliveries
from ledger.shop_webhooks.addresses import NOT_PUBLIC, public_socket
from ledger.shop_webhooks.deliveries import LONGEST_REST_SECONDS, TRIES_A_ROUND, Delivery, Try
from ledger.shop_webhooks.endpoints import MAX_ENDPOINTS, Endpoint
from ledger.store.database import Database, DatabaseUnavailable
from ledger.store.records import Recorded
from ledger.store.tail import Tail, wait_for

logger = structlog.get_logger()

TIMEOUT_SECONDS = 15
MOST_AT_ONCE = 32

_MINUTE, _HOUR = 60, 3600
_RETRY_SECONDS = (5, _MINUTE, 5 * _MINUTE, 30 * _MINUTE, *(hours * _HOUR for hours in (2, 5, 10, 14, 20, 24)))
_GONE = "HTTP 410"

# Resting lets one statement cover many deliveries, and keeps a dead endpoint from being tried at full speed.
_REST_SECONDS = 0.02
_REST_AFTER_FAILURES_SECONDS = 1
_REST_WHILE_HELD_SECONDS = 0.5
_LAST_ANSWERS_SECONDS = 2
_REST_AFTER_ERROR_SECONDS = 1
_PROBE_EVERY_SECONDS = 3600
_SHARED_CONNECTIONS = 2


def retry_seconds(failures: int, rng: Random) -> float | None:
    """The wait after one more failure, or None once a round's tries have spanned three days."""
    failures %= TRIES_A_ROUND
    return _RETRY_SECONDS[failures] * rng.uniform(1, 1.1) if failures < len(_RETRY_SECONDS) else None


def asked_seconds(retry_after: str, now: datetime) -> float:
    """The wait that a Retry-After header asks for, within the bound. It is 0 if the header cannot be read."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            seconds = float(retry_after)
        else:
            until = parsedate_to_datetime(retry_after)
            seconds = (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    return min(max(seconds, 0), LONGEST_REST_SECONDS)


def message(event: Recorded) -> bytes:
    """The event as `GET /v1/events` shows it, with the `timestamp` that the specification asks for."""
    shown = event_view(event).model_dump(mode="json")
    return orjson.dumps(shown | {"timestamp": shown["occurred_at"]})


class Shares:
    """What all the senders of a process have between them, however many endpoints an older ledger has."""

    def __init__(self) -> None:
        self.database = asyncio.Semaphore(_SHARED_CONNECTIONS)
        self.endpoints = 1

    @property
    def most_at_once(self) -> int:
        return max(MOST_AT_ONCE * MAX_ENDPOINTS // max(self.endpoints, MAX_ENDPOINTS), 1)


class Sender:
    """Has HTTP connections and a pace of its own, so that a dead endpoint delays no other."""

    def __init__(
        self,
        database: Database,
        endpoint: Endpoint,
        allow_private: bool,
        controls: Callable[[], Awaitable[Controls]],
        shares: Shares,
    ) -> None:
        self._shares = shares
        self._controls = controls
        self._database = database
        self._endpoint = endpoint
        self._allow_private = allow_private
        self._rng = Random()
        self._running: set[asyncio.Task[Try]] = set()
        self._asked_seconds = 0.0
        self._probe_at = 0.0
        # Whether this sender has seen a failure, or made a probe, since it last revived what was given up.
        self._may_revive = True

    async def run(self, tail: Tail, stop: asyncio.Event) -> None:
        """No error ends it, so none reaches another endpoint's sender."""
        while not stop.is_set():
            try:
                await self._deliver(tail, stop)
            except DatabaseUnavailable as outage:
                logger.warning("chore_waiting", chore="send_webhooks", endpoint=self._endpoint.id, cause=outage.cause)
            except Exception:
                logger.exception("chore_failed", chore="send_webhooks", endpoint=self._endpoint.id)
            await wait_for(stop, _REST_AFTER_ERROR_SECONDS)

    async def _deliver(self, tail: Tail, stop: asyncio.Event) -> None:
        """What is under way when this ends, for whatever reason, goes again once its lease has run out."""
        connector = aiohttp.TCPConnector(socket_factory=None if self._allow_private else public_socket)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            try:
                with tail.subscription(stop=stop) as wake:
                    while not stop.is_set():
                        wake.clear()
                        if await self._settle():
                            await wait_for(stop, _REST_AFTER_FAILURES_SECONDS)
                        if not stop.is_set() and not await self._begin(session, wake):
                            await wait_for(wake, tail.poll_seconds)
                        await asyncio.sleep(_REST_SECONDS)
                if self._running:
                    await asyncio.wait(self._running, timeout=_LAST_ANSWERS_SECONDS)
                await self._settle()
            finally:
                for task in self._running:
                    task.cancel()
                await asyncio.gather(*self._running, return_exceptions=True)
                self._running, self._asked_seconds = set(), 0

    async def _begin(self, session: aiohttp.ClientSession, wake: asyncio.Event) -> bool:
        """Starts what there is room for, and says whether more is waiting."""
        if (room := self._shares.most_at_once - len(self._running)) <= 0 or self._asked_seconds:
            return False
        if (await self._controls()).holds_everything:
            await asyncio.sleep(_REST_WHILE_HELD_SECONDS)
            return True
        database, endpoint = self._database, self._endpoint
        async with self._shares.database:
            if time.monotonic() >= self._probe_at:
                await deliveries.probe(database, endpoint.id)
                self._probe_at, self._may_revive = time.monotonic() + _PROBE_EVERY_SECONDS, True
            leased, more = await deliveries.lease(database, endpoint.id, endpoint.wanted, room, 2 * TIMEOUT_SECONDS)
        for delivery in leased:
            task = asyncio.create_task(self._try(session, delivery))
            task.add_done_callback(lambda _: wake.set())
            self._running.add(task)
        return more

    async def _settle(self) -> bool:
        """Records the tries that have ended, and says whether there were some and all failed."""
        if not (ended := [task for task in self._running if task.done()]):
            return False
        self._running.difference_update(ended)
        tries = sorted(task.result() for task in ended)
        errors = [one.error for one in tries if one.error]
        asked, self._asked_seconds = self._asked_seconds, 0
        async with self._shares.database:
            if asked:
                await deliveries.rest(self._database, self._endpoint.id, asked)
            await deliveries.settle(self._database, self._endpoint.id, tries, gone=_GONE in errors)
            if errors:
                self._may_revive = True
            elif self._may_revive:
                self._may_revive = await deliveries.revive(self._database, self._endpoint.id)
        if errors:
            logger.warning("webhooks_failed", endpoint=self._endpoint.id, count=len(errors), cause=errors[-1])
        if given_up := [one.position for one in tries if one.error and one.delay_seconds is None]:
            logger.error("webhooks_given_up", endpoint=self._endpoint.id, positions=given_up)
        return len(errors) == len(tries)

    async def _try(self, session: aiohttp.ClientSession, delivery: Delivery) -> Try:
        error = await self._post(session, delivery.event)
        return Try(delivery.event.position, delivery.failures, error, retry_seconds(delivery.failures, self._rng))

    async def _post(self, session: aiohttp.ClientSession, event: Recorded) -> str | None:
        """Why the endpoint did not take the event, in words that hold nothing of its URL or its answer."""
        message_id, now, body = event.hash.hex(), utc_now(), message(event)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Onceledger",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self._endpoint.secret).sign(message_id, now, body),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                session.post(self._endpoint.url, data=body, headers=headers, allow_redirects=False) as answer,
            ):
                if 200 <= answer.status < 300:
                    return None
                asked = asked_seconds(answer.headers.get("Retry-After", ""), utc_now())
                self._asked_seconds = max(self._asked_seconds, asked)
                return f"HTTP {answer.status}"
        except TimeoutError:
            return f"no answer in {TIMEOUT_SECONDS} s"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _cause(error)


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return "TLS failed: check the certificate"
        case aiohttp.ClientConnectorDNSError():
            return "the name does not resolve"
        case aiohttp.ClientConnectorError() if NOT_PUBLIC in str(error):
            return NOT_PUBLIC
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return type(error).__name__
