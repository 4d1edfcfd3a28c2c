"""A shop's old code as plain HTTP, for calls that Stripe's libraries would not let a test shape."""

import uuid
from collections import Counter
from contextlib import asynccontextmanager

from tests.support.client import ADMIN_KEY, Client

INTENTS, SESSIONS, REFUNDS = "/v1/payment_intents", "/v1/checkout/sessions", "/v1/refunds"


class OldCode(Client):
    def call(self, path, params=None, key=None, **headers):
        """Under a new key unless one is given, as the libraries do."""
        sent = {name: value for name, value in (params or {}).items() if value is not None}
        return self.post(path, data=sent, headers={"Idempotency-Key": key or str(uuid.uuid4()), **headers})

    def intent(self, more=None, key=None, order="order-1", **params):
        usual = {"amount": 4999, "currency": "usd", "metadata[order_id]": order}
        return self.call(INTENTS, usual | params | (more or {}), key)

    def pay(self, card="visa", more=None, **params):
        return self.intent(more, confirm="true", off_session="true", payment_method=f"pm_card_{card}", **params)

    def page(self, amount=4999, more=None, key=None):
        item = {"currency": "usd", "unit_amount": amount, "product_data][name": "Basket"}
        params = {f"line_items[0][price_data][{name}]": value for name, value in item.items()}
        params |= {"line_items[0][quantity]": 1, "mode": "payment", "success_url": "https://shop.example/done"}
        return self.call(SESSIONS, params | {"metadata[order_id]": "order-1"} | (more or {}), key)

    def give_back(self, intent, amount=1000, name=None, key=None):
        params = {"payment_intent": intent["id"], "amount": amount, "metadata[refund_reference]": name}
        return self.call(REFUNDS, params, key)


@asynccontextmanager
async def old_code(ledger, key=ADMIN_KEY):
    async with OldCode(ledger.guard_url, key) as client:
        yield client


def made(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    return response.status_code, response.json().get("error", {}).get("code")


async def attempts(ledger, order="order-1"):
    return (await ledger.read(f"/v1/references/{order}"))["attempts"]


def statuses(provider, kind="payment_intent"):
    return Counter(found["status"] for found in provider.all(kind))
