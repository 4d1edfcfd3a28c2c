"""Delivers the log to one endpoint. Any number of instances may do so at once, and any may stop at any line."""

import asyncio
import os
from collections.abc import Awaitable, Callable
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
from ledger.shop_webhooks.deliveries import Delivery, Try
from ledger.shop_webhooks.endpoints import Endpoint
from ledger.store.database import Database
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


def retry_seconds(failures: int, rng: Random) -> float | None:
    """The wait after one more failure, or None once the tries have spanned three days."""
    return _RETRY_SECONDS[failures] * rng.uniform(1, 1.1) if failures < len(_RETRY_SECONDS) else None


def message(event: Recorded) -> bytes:
    """The event as `GET /v1/events` shows it, with the `timestamp` that the specification asks for."""
    shown = event_view(event).model_dump(mode="json")
    return orjson.dumps(shown | {"timestamp": shown["occurred_at"]})


class Sender:
    """Has connections and a pace of its own, so that a dead endpoint delays no other."""

    def __init__(
        self, database: Database, endpoint: Endpoint, allow_private: bool, controls: Callable[[], Awaitable[Controls]]
    ) -> None:
        self._controls = controls
        self._database = database
        self._endpoint = endpoint
        self._allow_private = allow_private
        self._signer = Webhook(endpoint.secret)
        self._rng = Random()
        self._running: set[asyncio.Task[Try]] = set()

    async def run(self, tail: Tail, stop: asyncio.Event) -> None:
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

    async def _begin(self, session: aiohttp.ClientSession, wake: asyncio.Event) -> bool:
        """Starts what there is room for, and says whether more is waiting."""
        if not (room := MOST_AT_ONCE - len(self._running)):
            return False
        if (await self._controls()).holds_everything:
            await asyncio.sleep(_REST_WHILE_HELD_SECONDS)
            return True
        endpoint = self._endpoint
        leased, more = await deliveries.lease(self._database, endpoint.id, endpoint.wanted, room, 2 * TIMEOUT_SECONDS)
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
        await deliveries.settle(self._database, self._endpoint.id, tries, gone=_GONE in errors)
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
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                session.post(self._endpoint.url, data=body, headers=headers, allow_redirects=False) as answer,
            ):
                return None if 200 <= answer.status < 300 else f"HTTP {answer.status}"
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
