"""The sandbox on loopback. Each process that needs one runs its own, over the same file."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice, takewhile
from pathlib import Path

import orjson
from aiohttp import web

from ledger.providers.stripe.sandbox import happenings, past_trade, protocol
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import SLOW_SECONDS
from ledger.providers.stripe.sandbox.forms import decode_form
from ledger.providers.stripe.sandbox.object_store import FileObjectStore
from ledger.providers.stripe.transport import Json, Request

# A webhook that came at once would settle the charge before anyone had seen its answer go missing.
_MISHAP_WEBHOOK_SECONDS = SLOW_SECONDS + 1
_ACCOUNT_HEADERS = ("Stripe-Account", "Stripe-Context")


class Sandbox:
    def __init__(self, path: Path) -> None:
        self._objects = FileObjectStore(path)
        self.books = Books(self._objects, time.time)
        self.api_key = f"sk_test_{secrets.token_hex(12)}"
        self._runner: web.ServerRunner | None = None

    async def listen(self) -> str:
        """Returns the address to use as Stripe's."""
        if self._runner is None:
            self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()
        self._objects.close()

    async def before_reading(self, request: Request) -> None:
        """A subclass may add here what is about to be asked for."""

    def holds(self, payment_or_charge_id: str) -> bool:
        return any(self._objects.get(kind, payment_or_charge_id) for kind in ("payment_intent", "charge"))

    def play(
        self,
        happening: happenings.Happening,
        subject_id: str,
        amount: int | None = None,
        webhook: bool = True,
        key: str | None = None,
        payment_method: str | None = None,
    ) -> None:
        """Under a `key`, it happens only once."""
        self._once(key, webhook, lambda: happenings.play(self.books, happening, subject_id, amount, payment_method))

    def add_past_trade(self, steps: Sequence[past_trade.TradeStep], key: str) -> None:
        """Only once under each key. No webhook tells of it, as none would of a time before the ledger."""
        self._once(key, False, lambda: past_trade.take_steps(self.books, steps))

    async def tick(self, deliver: Callable[[Json], Awaitable[None]]) -> None:
        """Lets time pass, and hands over the events that no one has taken yet."""
        with self._objects.transaction():
            happenings.keep_appointments(self.books)
        now = self.books.clock()
        due = (event for event in self._objects.newest_first("event") if event.get("held_until", now) <= now)
        for event in list(islice(due, 500)):
            await deliver(event)
            self._objects.remove("event", event["id"])

    async def _handle(self, http: web.BaseRequest) -> web.Response:
        if not hmac.compare_digest(http.headers.get("Authorization", "").encode(), f"Bearer {self.api_key}".encode()):
            return _respond(401, SandboxError(401, None, "The API key is wrong.").body)
        if any(http.headers.get(name, self.books.account_id) != self.books.account_id for name in _ACCOUNT_HEADERS):
            return _respond(403, SandboxError(403, "account_invalid", "The sandbox has no other accounts.").body)
        try:
            params = decode_form(f"{http.rel_url.raw_query_string}&{await http.text()}")
        except SandboxError as rejection:
            return _respond(rejection.status, rejection.body)
        request = Request(http.method, http.path, params, http.headers.get("Idempotency-Key"))
        if request.method == "GET":
            await self.before_reading(request)
        reply, mishap = self.serve(request)
        if mishap == "slow":
            await asyncio.sleep(SLOW_SECONDS)
        if mishap == "answer_lost" and http.transport:
            http.transport.abort()
        headers = {"Request-Id": f"req_{secrets.token_hex(7)}"}
        return _respond(reply.status, reply.body, headers | ({"Idempotent-Replayed": "true"} if reply.replayed else {}))

    def serve(self, request: Request) -> protocol.Served:
        with self._objects.transaction():
            before = self._newest_event_id()
            served = protocol.serve(self.books, request)
            if served.mishap:
                for event in self._events_after(before):
                    self.books.change(event, held_until=self.books.clock() + _MISHAP_WEBHOOK_SECONDS)
            return served

    def _once(self, key: str | None, webhook: bool, change: Callable[[], None]) -> None:
        with self._objects.transaction():
            if key and self._objects.get("played", key):
                return
            before = self._newest_event_id()
            change()
            if key:
                self._objects.put({"object": "played", "id": key})
            if not webhook:
                for event in self._events_after(before):
                    self._objects.remove("event", event["id"])

    def _newest_event_id(self) -> str:
        return next((str(event["id"]) for event in self._objects.newest_first("event")), "")

    def _events_after(self, event_id: str) -> list[Json]:
        return list(takewhile(lambda event: event["id"] > event_id, self._objects.newest_first("event")))


def _respond(status: int, body: Json, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(status=status, body=orjson.dumps(body), content_type="application/json", headers=headers)
