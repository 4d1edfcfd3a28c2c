"""The guides quote the example shop, which ships each order once, and only for its price.

Most of that is shown by the shop's own tests. Those here need more than a sandbox: a restore, other code's payment, or
webhooks that are really sent.
"""

import asyncio
import inspect
import re
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from typing import get_args
from urllib.parse import quote, urlsplit

import httpx
import pytest

import onceledger
from ledger.payments import views
from ledger.payments.requests import NewCharge
from shop import payments
from shop.store import Order, Store
from tests.ledger.shop_webhooks.conftest import Shop
from tests.support.client import ADMIN_KEY, order
from tests.support.exports import pay_elsewhere
from tests.support.in_process import running_ledger
from tests.support.refused import refused
from tests.support.repository import DOCS, ROOT
from tests.support.running import reconciled
from tests.support.waiting import eventually

SHOP = ROOT / "examples/shop"
GUIDES = "".join((DOCS / name).read_text() for name in ("guides/checkout.md", "guides/webhooks.md"))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "shop.sqlite")
    store.add(Order("order-1", "c-42", 4999))
    return store


@contextmanager
def client_of(ledger):
    with onceledger.Ledger(str(ledger.base_url), ADMIN_KEY, transport=httpx.HTTPTransport(verify=False)) as client:
        yield client


async def press(ledger, store, token):
    with client_of(ledger) as client:
        return await asyncio.to_thread(payments.checkout, client, store.find("order-1"), token, "https://shop.example")


async def updated(ledger, store, reference="order-1"):
    with client_of(ledger) as client:
        await asyncio.to_thread(payments.update_order, client, store, reference)
    return store.find(reference).payment, store.find(reference).shipped


@pytest.mark.longest
def test_the_clients_and_the_shops_own_tests_pass(tmp_path):
    """In a run of their own, as a shop would have it. They share the one ledger that the plugin starts."""
    options = ["-c", SHOP / "pytest.ini", "--import-mode=importlib", "--basetemp", tmp_path / "run", "-q"]
    plugins = ["--disable-plugin-autoload", "-p", "onceledger", "-p", "no:cacheprovider"]
    folders = [ROOT / "clients/python/tests", SHOP / "tests"]

    run = subprocess.run([sys.executable, "-m", "pytest", *options, *plugins, *folders], capture_output=True, text=True)

    assert run.returncode == 0, run.stdout + run.stderr


def test_the_guides_code_is_the_shops():
    sources = [file.read_text() for file in (SHOP / "shop").glob("*.*")]
    quotes = re.findall(r"```(?:python|js)\n(.*?)```", GUIDES, re.DOTALL)

    def is_quoted(code):
        return any(textwrap.indent(code, " " * depth) in source for source in sources for depth in range(0, 9, 2))

    assert quotes
    assert [code for code in quotes if not is_quoted(code)] == []


def test_the_clients_page_names_every_public_name_and_method():
    page = (DOCS / "reference/client.md").read_text()
    methods = [name for name in vars(onceledger.Ledger) if not name.startswith("_")]

    assert [name for name in (*onceledger.__all__, *methods) if not re.search(rf"`{name}\b", page)] == []


@pytest.mark.parametrize(
    ("model", "view"),
    [
        (onceledger.Order, views.ReferenceView),
        (onceledger.Charge, views.ChargeView),
        (onceledger.Refund, views.RefundView),
        (onceledger.Dispute, views.DisputeView),
    ],
)
def test_the_client_knows_every_status_and_no_field_that_the_ledger_lacks(model, view):
    ours, theirs = model.model_fields, view.model_fields
    (status,) = ours.keys() & {"status", "state"}

    assert ours.keys() <= theirs.keys()
    assert ours[status].annotation == theirs[status].annotation


def test_pay_takes_every_field_of_a_charge():
    *named, options = inspect.signature(onceledger.Ledger.pay).parameters.values()
    (others,) = get_args(options.annotation)

    assert {each.name for each in named[1:]} - {"retry_after"} | set(others.__annotations__) == set(
        NewCharge.model_fields
    )


@pytest.mark.settings(webhooks_allow_private=True)
async def test_a_hold_made_after_3d_secure_is_heard_of(ledger, provider, cli, store):
    endpoint = await Shop().open()
    options = re.search(r"onceledger webhooks add https://\S+(.*)", GUIDES)[1].split()
    secret = (await cli("webhooks", "add", endpoint.url, *options, "--json")).json()["secret"]
    charge = await ledger.charge(payment_method="ctoken_authenticationRequired", capture=False)
    provider.play("pass_challenge", charge["provider_payment_id"])
    await ledger.take_webhooks(provider)

    await eventually(lambda: "ChargeAuthorized" in [event["type"] for event in endpoint.taken])
    await endpoint.runner.cleanup()

    (reference,) = {onceledger.verify_webhook(body, headers, secret) for _, headers, body in endpoint.requests}
    assert await updated(ledger, store, reference) == ("authorized", 0)


async def test_after_a_restore_an_order_is_neither_charged_nor_shipped_again(settings, postgres, provider, store):
    name = urlsplit(settings["database_url"]).path[1:]
    async with running_ledger(settings) as ledger:
        await ledger.charge("earlier")
    postgres.execute(f"CREATE DATABASE {name}_backup TEMPLATE {name}")
    async with running_ledger(settings) as ledger:
        await press(ledger, store, "ctoken_chargeDeclined")
        paid = await press(ledger, store, "ctoken_visa_1")
        assert await updated(ledger, store) == ("paid", 1)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.execute(f"ALTER DATABASE {name}_backup RENAME TO {name}")

    async with running_ledger(settings) as ledger:
        for token in ("ctoken_visa_1", "ctoken_visa_2"):
            again = await press(ledger, store, token)
            assert (again.state, again.charge.provider_payment_id) == ("paid", paid.charge.provider_payment_id)
        await reconciled(ledger, adopt=True)

        assert await updated(ledger, store) == ("paid", 1)
        assert len((await ledger.read("/v1/references/order-1"))["attempts"]) == 2


async def test_a_payment_that_other_code_made_under_the_same_number_does_not_ship(ledger, provider, store):
    pay_elsewhere(provider, "order-1")
    await reconciled(ledger, adopt=True)

    assert await updated(ledger, store) == ("mismatch", 0)


async def test_a_request_on_other_terms_is_told_which_differ(ledger):
    await ledger.charge(payment_method="ctoken_visa_1")

    same = await ledger.command("/v1/charges", order(payment_method="ctoken_visa_2"))
    grown = await ledger.command("/v1/charges", order(payment_method="ctoken_visa_2", amount=99900))

    assert refused(same) == refused(grown) == (409, "reference_in_use")
    assert (same.json()["differs"], grown.json()["differs"]) == (["payment_method"], ["amount", "payment_method"])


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


async def test_a_line_break_in_a_name_hides_neither_an_order_nor_a_customer(ledger):
    await ledger.charge("a\nb\n", customer="c\nd")

    assert (await ledger.read("/v1/references/a%0Ab%0A"))["state"] == "paid"
    assert (await ledger.get("/v1/customers/c%0Ad")).status_code == 200
