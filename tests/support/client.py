"""A shop's backend, talking to the API."""

import uuid

import httpx
import orjson

from tests.support.provider import signature
from tests.support.waiting import PATIENCE_SECONDS, eventually

ADMIN_KEY = "admin-key-for-tests"


def order(reference="order-1", **fields):
    usual = {"amount": 4999, "currency": "ZAR", "customer": "c-42", "payment_method": "pm_card_visa"}
    return {"reference": reference, **usual, **fields}


class Client(httpx.AsyncClient):
    def __init__(self, url, api_key=ADMIN_KEY):
        headers = {"Authorization": f"Bearer {api_key}"}
        # Plain HTTP on loopback: loading certificates would only cost time.
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False, verify=False)

    async def command(self, path, body=None, key=None):
        """The response to a POST, under a fresh idempotency key unless one is given."""
        headers = {"Idempotency-Key": key or str(uuid.uuid4())}
        return await self.post(path, json={} if body is None else body, headers=headers)

    async def do(self, path, body=None, key=None):
        """The body of a command that must be accepted."""
        response = await self.command(path, body, key)
        assert response.is_success, response.text
        return response.json()

    async def read(self, path, **query):
        response = await self.get(path, params=query or None)
        assert response.is_success, response.text
        return response.json()

    async def until(self, path, check):
        """Reads `path` until `check` likes the answer, and returns that."""

        async def look():
            return check(found := await self.read(path)) and found

        return await eventually(look)

    async def settled(self, some_id):
        """The charge or refund, once nothing in it is pending."""

        async def look():
            found = await self.read(f"/v1/{'refunds' if some_id.startswith('rfd_') else 'charges'}/{some_id}", wait=5)
            return all(part["status"] != "pending" for part in (found, *found.get("refunds", ()))) and found

        return await eventually(look)

    async def charge(self, reference="order-1", **fields):
        return await self.settled((await self.do("/v1/charges", order(reference, **fields)))["id"])

    async def refund(self, charge_id, **fields):
        return await self.settled((await self.do(f"/v1/charges/{charge_id}/refunds", fields))["id"])

    async def history(self, charge_id):
        return [event["type"] for event in (await self.read(f"/v1/charges/{charge_id}/events"))["data"]]

    async def balances(self, currency="ZAR", **query):
        rows = (await self.read("/v1/balances", **query))["data"]
        return {row["account"]: row["balance"] for row in rows if row["currency"] == currency}

    async def send_webhook(self, event):
        body = orjson.dumps(event)
        headers = {"Stripe-Signature": signature(body), "Content-Type": "application/json"}
        return await self.post("/v1/providers/stripe/webhook", content=body, headers=headers)

    async def take_webhooks(self, provider):
        """The provider sends none by itself. This lets its time pass and delivers what it has to say."""

        async def deliver(event):
            response = await self.send_webhook(event)
            assert response.is_success, response.text

        await provider.tick(deliver)
