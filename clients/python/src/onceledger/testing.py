"""A sandbox ledger for a shop's own tests. With pytest, ask for the fixture `sandbox_ledger`."""

import base64
import json
import secrets
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import httpx
from standardwebhooks import Webhook

from onceledger._calls import segment
from onceledger._clients import Ledger
from onceledger._errors import NoAnswer
from onceledger._lists import Listing, Page
from onceledger._models import Charge
from onceledger._sandbox_process import serving

__all__ = ["SandboxLedger"]

_PATIENCE_SECONDS = 30


class SandboxLedger(Ledger):
    """Starts a real, empty ledger with the sandbox for its provider. Closing this stops the ledger and deletes it."""

    def __init__(self) -> None:
        self.api_key = secrets.token_urlsafe(24)
        self.webhook_secret = f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
        self._server = ExitStack()
        self.url = self._server.enter_context(serving(self.api_key))
        # With a transport of its own, httpx leaves the machine's proxy out.
        super().__init__(self.url, self.api_key, transport=httpx.HTTPTransport())

    def play(self, charge_id: str, happening: str, amount: int | None = None) -> Charge:
        """Plays the customer, the bank or the dashboard, as in `pass_challenge`. Returns once the ledger knows."""
        path = f"/v1/sandbox/charges/{segment(charge_id)}"
        body = {"happening": happening} | ({} if amount is None else {"amount": amount})
        self._run(lambda call: call.post(Charge, path, body))
        charge = self.refresh(charge_id)
        # A paid charge is not `pending` while it is read again, so only its events say when that is over.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._awaits_refresh(charge.id):
            if time.monotonic() > deadline:
                raise NoAnswer(f"The ledger has not read {charge.id} at the sandbox.")
            time.sleep(0.01)
        return self._run(lambda call: call.get(Charge, f"/v1/charges/{charge.id}"))

    def webhooks(self, reference: str) -> list[tuple[bytes, dict[str, str]]]:
        """The body and headers of each webhook about an order so far, oldest first, for you to deliver in any order."""
        if not (charge_id := self.order(reference).charge):
            return []
        return [self._signed(event) for event in self._events(charge_id)]

    def close(self) -> None:
        with self._server:
            super().close()

    def _events(self, charge_id: str) -> list[dict[str, Any]]:
        """Those of all its order's charges."""
        return list(self._each(Listing(Page[dict[str, Any]], f"/v1/charges/{charge_id}/events", {})))

    def _awaits_refresh(self, charge_id: str) -> bool:
        own = [event for event in self._events(charge_id) if event["data"]["charge_id"] == charge_id]
        done = max((event["data"]["requests"] for event in own if event["type"] == "ChargeRefreshed"), default=0)
        return bool(done < sum(event["type"] == "RefreshRequested" for event in own))

    def _signed(self, event: dict[str, Any]) -> tuple[bytes, dict[str, str]]:
        body, now = json.dumps(event | {"timestamp": event["occurred_at"]}).encode(), datetime.now(UTC)
        return body, {
            "content-type": "application/json",
            "webhook-id": event["hash"],
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.webhook_secret).sign(event["hash"], now, body),
        }
