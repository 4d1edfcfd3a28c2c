"""The sandbox as an outside provider that a test can upset, and whose books it can read."""

import asyncio
import hashlib
import hmac
import re
import time
from collections import Counter
from dataclasses import dataclass, field

from aiohttp import web

from ledger.providers.stripe.sandbox import protocol
from ledger.providers.stripe.sandbox.server import Sandbox

WEBHOOK_SECRET = "whsec_for_tests"


def signature(body, secret=WEBHOOK_SECRET, at=None):
    at = int(at or time.time())
    return f"t={at},v1={hmac.new(secret.encode(), b'%d.%b' % (at, body), hashlib.sha256).hexdigest()}"


@dataclass
class Fault:
    route: str
    times: float
    mishap: str | None = None
    status: int | None = None
    hold: str | None = None
    message: str = "Not now."
    met: int = 0
    release: asyncio.Event = field(default_factory=asyncio.Event)


class Provider(Sandbox):
    def __init__(self, path):
        super().__init__(path)
        self.url = None
        self.calls = []
        self.headers = []  # of every request, even one that is refused
        self.faults = []
        self.latency_seconds = 0
        self._mishap = None

    def upset(self, route, times=1, mishap=None, status=None, hold=None, message="Not now."):
        """For the next calls that match `route`, a pattern such as "POST .*/confirm".

        `mishap` is one of the sandbox's own; `status` refuses without acting; `hold` keeps the "request" or the
        "answer" back until the fault's `release` is set.
        """
        self.faults.append(fault := Fault(route, times, mishap, status, hold, message))
        return fault

    def calm(self):
        for fault in self.faults:
            fault.release.set()
        self.faults.clear()

    def pay(self, intent_or_session_id, card="visa", amount=None, webhook=True):
        """The customer pays in a browser. Returns the intent or Session as it then is."""
        self.play("pay_in_browser", intent_or_session_id, amount, webhook, payment_method=f"pm_card_{card}")
        kind = "checkout.session" if intent_or_session_id.startswith("cs_") else "payment_intent"
        return self.books.get(kind, intent_or_session_id)

    def forget_keys(self):
        for key in self.all("key"):
            self.books.objects.remove("key", key["id"])

    def all(self, kind):
        """Oldest first: "payment_intent", "charge", "refund", "dispute", "checkout.session"..."""
        return list(self.books.objects.newest_first(kind))[::-1]

    def times_charged(self):
        """Captured charges by reference."""
        return Counter(self._reference(charge) for charge in self.all("charge") if charge["amount_captured"])

    def kept(self):
        """By reference, what was captured less the refunds that have not failed."""
        charges = {charge["id"]: charge for charge in self.all("charge") if charge["amount_captured"]}
        kept = Counter()
        for charge in charges.values():
            kept[self._reference(charge)] += charge["amount_captured"]
        for refund in self.all("refund"):
            if refund["status"] not in ("failed", "canceled"):
                kept[self._reference(charges[refund["charge"]])] -= refund["amount"]
        return dict(kept)

    def serve(self, request):
        if request.path != "/v1/account":  # each process reads that as it starts
            self.calls.append(request)
        with self._objects.transaction():
            return protocol.serve(self.books, request, self._mishap)

    def _reference(self, charge):
        metadata = self.books.get("payment_intent", charge["payment_intent"]).get("metadata") or {}
        return metadata.get("onceledger_reference") or metadata.get("order_id") or charge["id"]

    async def _handle(self, http):
        await http.read()
        self.headers.append(http.headers)
        route = f"{http.method} {http.path}"
        fault = next((f for f in self.faults if f.met < f.times and re.fullmatch(f.route, route)), Fault(route, 1))
        fault.met += 1
        if fault.status:
            return web.json_response({"error": {"type": "api_error", "message": fault.message}}, status=fault.status)
        if fault.hold == "request":
            await fault.release.wait()
        # The body is already read, so nothing else runs between this line and `serve`.
        self._mishap = fault.mishap
        response = await super()._handle(http)
        if fault.hold == "answer":
            await fault.release.wait()
        await asyncio.sleep(self.latency_seconds)
        return response
