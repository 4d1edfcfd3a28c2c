"""A shop that runs the manual's own code ships each order once, and only for its price."""

import asyncio
import json
import re
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

import httpx
import pytest
from standardwebhooks import Webhook

from tests.ledger.shop_webhooks.conftest import Shop
from tests.support import client
from tests.support.exports import pay_elsewhere
from tests.support.in_process import running_ledger
from tests.support.refused import refused
from tests.support.repository import DOCS
from tests.support.running import reconciled
from tests.support.waiting import eventually

PAGES = "".join((DOCS / name).read_text() for name in ("guides/checkout.md", "guides/webhooks.md"))
SECRET = "whsec_c2hvcCdzIG93biBzZWNyZXQ="


@dataclass
class Order:
    reference: str = "order-1"
    amount: int = 4999
    currency: str = "ZAR"
    customer: str = "c-42"
    payment: str = "unpaid"
    fulfilled: int = 0

    def fulfil(self):
        self.fulfilled += 1


async def deliver(ledger, order, webhooks, secret=SECRET):
    def run():
        with httpx.Client(base_url=ledger.base_url, headers=ledger.headers, trust_env=False) as http:
            names = {"ledger": http, "secret": secret}
            names["locked_order"] = lambda reference: nullcontext(order if reference == order.reference else None)
            exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)), names)
            for body, headers in webhooks:
                names["receive"](body, headers)

    await asyncio.to_thread(run)


async def hear_newest_first(ledger, order):
    """Returns the successes that were heard of."""
    events, now = (await ledger.read("/v1/events"))["data"][::-1], datetime.now(UTC)

    def signed(event):
        signature = Webhook(SECRET).sign(event["hash"], now, body := json.dumps(event))
        parts = {"id": event["hash"], "timestamp": str(int(now.timestamp())), "signature": signature}
        return body, {f"webhook-{name}": value for name, value in parts.items()}

    await deliver(ledger, order, map(signed, events))
    return [event for event in events if event["type"] == "ChargeSucceeded"]


async def test_a_basket_that_grew_after_it_was_paid_does_not_ship(ledger):
    await ledger.charge(payment_method="ctoken_visa_1")

    same = await ledger.command("/v1/charges", client.order(payment_method="ctoken_visa_2"))
    grown = await ledger.command("/v1/charges", client.order(payment_method="ctoken_visa_2", amount=99900))
    await hear_newest_first(ledger, order := Order(amount=99900))

    assert refused(same) == refused(grown) == (409, "reference_in_use")
    assert (same.json()["differs"], grown.json()["differs"]) == (["payment_method"], ["amount", "payment_method"])
    assert (order.payment, order.fulfilled) == ("ask_a_person", 0)


async def test_a_late_failure_of_the_first_card_leaves_the_order_paid(ledger):
    order = Order("2026/12 #7?ü%20")
    await ledger.charge(order.reference, payment_method="pm_card_chargeDeclined")
    await ledger.charge(order.reference)

    await hear_newest_first(ledger, order)

    assert (order.payment, order.fulfilled) == ("paid", 1)


@pytest.mark.settings(webhooks_allow_private=True)
async def test_a_hold_made_after_3d_secure_is_heard_of(ledger, provider, cli):
    shop, order = await Shop().open(), Order()
    options = re.search(r"onceledger webhooks add https://\S+(.*)", PAGES)[1].split()
    secret = (await cli("webhooks", "add", shop.url, *options, "--json")).json()["secret"]
    charge = await ledger.charge(payment_method="ctoken_authenticationRequired", capture=False)
    provider.play("pass_challenge", charge["provider_payment_id"])
    await ledger.take_webhooks(provider)

    await eventually(lambda: "ChargeAuthorized" in [event["type"] for event in shop.taken])
    await deliver(ledger, order, [(body, headers) for _, headers, body in shop.requests], secret)
    await shop.runner.cleanup()

    assert (order.payment, order.fulfilled) == ("authorized", 0)


async def test_a_success_that_is_recorded_anew_after_a_restore_ships_nothing_more(settings, postgres, provider):
    name, order = urlsplit(settings["database_url"]).path[1:], Order()
    async with running_ledger(settings) as ledger:
        await ledger.charge("earlier")
    postgres.execute(f"CREATE DATABASE {name}_backup TEMPLATE {name}")
    async with running_ledger(settings) as ledger:
        await ledger.charge(payment_method="pm_card_chargeDeclined")
        await ledger.charge()
        first, _ = await hear_newest_first(ledger, order)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.execute(f"ALTER DATABASE {name}_backup RENAME TO {name}")

    async with running_ledger(settings) as ledger:
        await reconciled(ledger, adopt=True)
        again, _ = await hear_newest_first(ledger, order)

    assert (again["stream"], again["hash"] != first["hash"]) == (first["stream"], True)
    assert (order.payment, order.fulfilled) == ("paid", 1)


async def test_a_payment_that_other_code_made_under_the_same_number_does_not_ship(ledger, provider):
    pay_elsewhere(provider, "order-1")
    await reconciled(ledger, adopt=True)

    await hear_newest_first(ledger, order := Order())

    assert (order.payment, order.fulfilled) == ("ask_a_person", 0)


async def test_a_reference_answers_for_the_whole_order(ledger):
    async def standing():
        found = await ledger.read("/v1/references/order-1")
        return found["state"], found["charge"], found["amount"], found["can_retry"]

    assert await standing() == ("unpaid", None, None, True)
    declined = await ledger.charge(payment_method="pm_card_chargeDeclined")
    assert await standing() == ("unpaid", declined["id"], 4999, True)
    challenged = await ledger.charge(payment_method="ctoken_authenticationRequired")
    assert await standing() == ("requires_action", challenged["id"], 4999, False)
    await ledger.settled((await ledger.do(f"/v1/charges/{challenged['id']}/cancel"))["id"])
    held = (await ledger.charge(capture=False))["id"]
    assert await standing() == ("authorized", held, 4999, False)
    await ledger.settled((await ledger.do(f"/v1/charges/{held}/capture", {"amount": 3000}))["id"])
    await ledger.refund(held, amount=1000)
    assert await standing() == ("paid", held, 3000, False)
    await ledger.refund(held)
    assert await standing() == ("refunded", held, 3000, False)

    whole = await ledger.read("/v1/references/order-1")
    assert [attempt["status"] for attempt in whole["attempts"]] == ["failed", "canceled", "succeeded"]
    assert whole["last_failure"] == declined["failure"]
    for reference in ("", "\0", "x" * 256):
        assert refused(await ledger.get(f"/v1/references/{quote(reference)}")) == (400, "invalid_request")
