"""Stripe's own libraries through the guard, set up by the adoption guide's own lines."""

import asyncio
import json
import re
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import stripe

from tests.support.client import ADMIN_KEY
from tests.support.in_process import running_ledger
from tests.support.repository import DOCS
from tests.support.running import reconciled

GUIDE = (DOCS / "guides/adopting.md").read_text()
NODE_SHOP = Path(__file__).with_name("node_shop.mjs")
pytestmark = pytest.mark.settings(guard="enforce")


def guides_settings(library, port):
    """With the example's address changed to the guard's."""
    code = re.search(rf"### {library}\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL)[1]
    code = code.replace("https://guard.example.com", f"http://127.0.0.1:{port}")
    return code.replace("guard.example.com", "127.0.0.1").replace("443", str(port)).replace('"https"', '"http"')


@asynccontextmanager
async def python_library(port, key):
    names = {"stripe": stripe, "guard_key": key}
    exec(guides_settings("Python", port), names)

    async def call(name, *arguments):
        try:
            return (await asyncio.to_thread(attrgetter(name)(names["client"].v1), *arguments)).to_dict()
        except stripe.APIConnectionError:
            raise  # no test expects one, and only its message says why
        except stripe.StripeError as error:
            return {"raised": type(error).__name__, "code": error.error and error.error.code}

    yield call


@asynccontextmanager
async def node_library(program, port, key):
    command = (program, NODE_SHOP, guides_settings("Node", port), key)
    node = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)

    async def call(*name_and_arguments):
        node.stdin.write(json.dumps(name_and_arguments).encode() + b"\n")
        return json.loads(await node.stdout.readline())

    try:
        yield call
    finally:
        node.kill()
        await node.wait()


@pytest.fixture(autouse=True)
def _library_left_as_found(monkeypatch):
    for name in ("api_base", "api_key", "default_http_client"):
        monkeypatch.setattr(stripe, name, getattr(stripe, name))
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
async def port_and_key(ledger):
    return urlsplit(ledger.guard_url).port, (await ledger.services.keys.create("test", "shop", "guard"))[1]


@pytest.fixture(params=["Python", "Node"])
async def call(request, port_and_key):
    """`await call("payment_intents.create", params)` gives the object, or what was raised."""
    library = python_library if request.param == "Python" else partial(node_library, request.getfixturevalue("node"))
    async with library(*port_and_key) as call:
        yield call


def intent(order, **changes):
    shipping = {"name": "Zoë & Co", "address": {"line1": "1 Long St + Annex", "country": "ZA"}}
    return {"amount": 4999, "currency": "usd", "shipping": shipping, "metadata": {"order_id": order}, **changes}


def charge(order, card="visa", **changes):
    return intent(order, confirm=True, off_session=True, payment_method=f"pm_card_{card}", **changes)


def page(order, quantity=1):
    price = {"currency": "usd", "unit_amount": 1500, "product_data": {"name": "Mug"}}
    urls = {"success_url": "https://shop.example/thanks?session={CHECKOUT_SESSION_ID}"}
    items = [{"price_data": price, "quantity": quantity}]
    return {"mode": "payment", "line_items": items, "metadata": {"order_id": order}, **urls}


def refused(code):
    return {"raised": "InvalidRequestError", "code": code}


async def test_an_order_that_the_server_confirms_is_paid_once_however_often_it_is_sent(call, provider):
    declined = await call("payment_intents.create", charge("order-1", "chargeDeclined"))
    paid = await call("payment_intents.create", charge("order-1"))
    again = await call("payment_intents.create", charge("order-1", expand=["latest_charge"]))
    changed = await call("payment_intents.create", charge("order-1", amount=5000))
    unnamed = await call("payment_intents.create", charge("order-1", metadata={}))

    assert declined == {"raised": "CardError", "code": "card_declined"}
    assert (paid["status"], paid["shipping"]["name"]) == ("succeeded", "Zoë & Co")
    assert (again["id"], again["latest_charge"]["id"]) == (paid["id"], paid["latest_charge"])
    assert (changed, unnamed) == (refused("reference_in_use"), refused("reference_required"))
    assert provider.kept() == {"order-1": 4999}


async def test_an_order_whose_answer_is_lost_is_paid_once(call, provider):
    for card in ("answerLost", "stored500AfterCharging", "stored500"):
        tries = [await call("payment_intents.create", charge(card, card)) for _ in range(2)]

        assert tries[0].get("status") == "succeeded" or tries[0] == {"raised": "APIError", "code": "outcome_unknown"}
        assert tries[1]["status"] == "succeeded"
    assert provider.kept() == {"answerLost": 4999, "stored500AfterCharging": 4999, "stored500": 4999}


async def test_of_the_intents_that_a_browser_was_given_only_the_newest_can_be_paid(call, provider):
    first, reloaded = [await call("payment_intents.create", intent("order-1")) for _ in range(2)]
    bigger = await call("payment_intents.create", intent("order-1", amount=6000, capture_method="manual"))
    await call("payment_intents.update", bigger["id"], {"amount": 6500})
    provider.pay(bigger["id"])
    await call("payment_intents.capture", bigger["id"], {"amount_to_capture": 6200})

    stale = await call("payment_intents.retrieve", first["id"])
    assert reloaded["client_secret"] == first["client_secret"]
    assert (stale["status"], "onceledger_replaced" in stale["metadata"]) == ("canceled", True)
    assert provider.kept() == {"order-1": 6200}


async def test_a_refund_is_made_once_unless_the_second_has_a_name_of_its_own(call, provider):
    part = {"payment_intent": (await call("payment_intents.create", charge("order-1")))["id"], "amount": 1000}

    first, repeat = [await call("refunds.create", part) for _ in range(2)]
    named = [await call("refunds.create", part | {"metadata": {"refund_reference": "mug"}}) for _ in range(2)]

    assert (first["status"], repeat) == ("succeeded", refused("refund_repeated"))
    assert named[0]["id"] == named[1]["id"] != first["id"]
    assert provider.kept() == {"order-1": 2999}


async def test_an_order_has_one_payable_checkout_page(call, provider, ledger):
    first, reloaded = [await call("checkout.sessions.create", page("order-1")) for _ in range(2)]
    bigger = await call("checkout.sessions.create", page("order-1", quantity=2))
    provider.pay(bigger["id"])
    late = await call("checkout.sessions.create", page("order-1", quantity=3))

    stale = await call("checkout.sessions.retrieve", first["id"])
    assert reloaded["url"] == first["url"] != bigger["url"]
    assert (stale["status"], "onceledger_replaced" in stale["metadata"]) == ("expired", True)
    assert late == refused("reference_in_use")
    assert provider.kept() == {"order-1": 3000}
    await ledger.take_webhooks(provider)
    await ledger.until("/v1/balances", lambda found: 3000 in [row["balance"] for row in found["data"]])


async def test_other_calls_pass_through_but_a_payout_does_not(call, provider):
    made = await call("customers.create", {"email": "zoe+shop@example.com"})

    assert (await call("customers.list", {"email": "zoe+shop@example.com"}))["data"] == [made]
    assert (await call("payouts.create", {"amount": 500, "currency": "usd"}))["raised"] == "PermissionError"
    assert provider.all("payout") == []


async def test_pythons_global_settings_reach_the_guard_too(port_and_key, provider):
    async with python_library(*port_and_key):
        for _ in range(2):
            held = await asyncio.to_thread(stripe.PaymentIntent.create, **charge("order-1", capture_method="manual"))
        await asyncio.to_thread(held.capture)

    assert provider.kept() == {"order-1": 4999}
    assert len(provider.all("payment_intent")) == 1


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None, stripe_webhook_secret=None)
async def test_on_a_sandbox_ledger_the_customer_is_played_by_the_id_that_the_library_got(port_and_key, ledger):
    async with python_library(*port_and_key) as call:
        made = [
            await call("payment_intents.create", intent("order-1")),
            await call("checkout.sessions.create", page("2")),
        ]

    for payable in made:
        for card in ("pm_card_chargeDeclined", "pm_card_visa"):
            await ledger.do(
                f"/v1/sandbox/charges/{payable['id']}", {"happening": "pay_in_browser", "payment_method": card}
            )
        await ledger.until(f"/v1/charges/{payable['id']}", lambda charge: charge["status"] == "succeeded")

    charges = ledger.services.sandbox.books.objects.newest_first("charge")
    assert [charge["amount_captured"] for charge in charges] == [1500, 0, 4999, 0]


async def test_after_the_guides_way_back_from_a_bypass_an_order_paid_in_it_is_not_paid_again(settings, provider):
    async with python_library(urlsplit(provider.url).port, provider.api_key) as call:
        await call("payment_intents.create", charge("order-1"))
        left_open = await call("payment_intents.create", intent("order-2"))

    async with running_ledger(settings) as ledger:
        await reconciled(ledger, adopt=True)
        async with python_library(urlsplit(ledger.guard_url).port, ADMIN_KEY) as call:
            again = await call("payment_intents.create", charge("order-1"))
            await call("payment_intents.cancel", left_open["id"])
            await call("payment_intents.create", charge("order-2"))

    assert again == refused("reference_in_use")
    assert provider.kept() == {"order-1": 4999, "order-2": 4999}
    assert provider.books.get("payment_intent", left_open["id"])["status"] == "canceled"
