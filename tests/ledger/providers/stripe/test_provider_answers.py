"""Answers that no provider should give, and the limit that every provider has."""

import asyncio
import time

import pytest

from tests.support.client import order
from tests.support.waiting import eventually


@pytest.fixture
def tamper(provider, monkeypatch):
    """`tamper(path_ending, **fields)` changes the answers to such calls from then on."""
    honest, changes = provider.serve, {}

    def serve(request):
        served = honest(request)
        fields = changes.get(request.path.rpartition("/")[2], {}) if request.method == "POST" else {}
        return served._replace(reply=served.reply._replace(body=served.reply.body | fields))

    def change(ending, **fields):
        changes.clear()
        changes[ending] = fields

    monkeypatch.setattr(provider, "serve", serve)
    return change


async def test_whatever_the_provider_answers_is_recorded(ledger, provider, tamper):
    async def reviews_of(charge):
        reviews = (await ledger.read("/v1/reviews"))["data"]
        return [review["kind"] for review in reviews if review["charge"] == charge["id"]]

    tamper("confirm", latest_charge={"id": "ch_\0", "payment_method_details": {"card": {"brand": "vi\0sa"}}})
    charge = await ledger.charge("nul")
    assert (charge["status"], charge["card"]["brand"]) == ("succeeded", "vi\N{REPLACEMENT CHARACTER}sa")

    tamper("confirm", error={"type": "card_error", "code": "card\0declined", "message": "No\0."})
    assert (await ledger.charge("nul-decline", payment_method="pm_card_chargeDeclined"))["status"] == "failed"

    tamper("confirm", amount_received=5000)
    charge = await ledger.charge("more")
    assert (charge["amount_captured"], await reviews_of(charge)) == (5000, ["amount_mismatch"])

    tamper("confirm", currency="usd")
    assert await reviews_of(await ledger.charge("dollars")) == ["amount_mismatch"]
    assert await ledger.balances("USD") == {"provider:stripe": 4999, "sales": -4999}

    tamper("confirm", status="under\0water")
    charge = await ledger.do("/v1/charges", order("strange"))
    await ledger.until(f"/v1/charges/{charge['id']}", lambda charge: charge["status"] == "succeeded")
    assert "ReviewOpened" in await ledger.history(charge["id"])

    tamper("refunds", status="under\0water")
    await ledger.do(f"/v1/charges/{charge['id']}/refunds", {"amount": 999})
    await ledger.until(f"/v1/charges/{charge['id']}", lambda charge: charge["amount_refunded"] == 999)

    tamper("confirm", amount="a lot")
    assert (await ledger.charge("unreadable"))["status"] == "succeeded"

    assert provider.kept() == dict.fromkeys(("nul", "more", "dollars", "unreadable"), 4999) | {"strange": 4000}


async def test_a_payment_made_out_for_another_amount_is_never_confirmed(ledger, provider, tamper):
    tamper("payment_intents", amount=499_900)
    charge = await ledger.charge()

    assert charge["status"] == "needs_review"
    assert [call.path for call in provider.calls if call.method == "POST"] == ["/v1/payment_intents"]


async def test_a_refused_key_or_rate_limit_fails_no_charge(ledger, provider):
    for status in (401, 429):
        provider.upset("POST .*/confirm", status=status)

    assert (await ledger.charge())["status"] == "succeeded"
    assert provider.times_charged() == {"order-1": 1}


@pytest.mark.settings(stripe_rate_limit=10)
async def test_calls_to_an_endpoint_keep_to_the_rate_limit(ledger, provider):
    began = time.monotonic()
    await asyncio.gather(*(ledger.do("/v1/charges", order(f"order-{n}", amount=100 + n)) for n in range(21)))

    def all_charged():
        # An upper bound on speed, which a slow machine can only help.
        assert len(provider.all("payment_intent")) <= 1 + 10 * (time.monotonic() - began) + 1
        return len(provider.times_charged()) == 21

    await eventually(all_charged)
