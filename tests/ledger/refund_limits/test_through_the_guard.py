import asyncio
from collections import Counter

import pytest

from tests.support.client import Client

PAST = (403, "refund_limit_exceeded")


@pytest.fixture
async def shop(ledger):
    _, secret = await ledger.services.keys.create("admin", "shop", "guard", refund_limits={"ZAR": 2000})
    async with Client(ledger.guard_url, secret) as client:
        yield client


async def refund(shop, charge, amount, **headers):
    form = {"payment_intent": charge["provider_payment_id"], "amount": amount}
    return outcome(await shop.post("/v1/refunds", data=form, headers=headers))


def outcome(response):
    return response.status_code, response.json().get("error", {}).get("code")


@pytest.mark.settings(guard="enforce")
async def test_racing_refunds_past_the_limit_are_refused_and_reserve_nothing(ledger, provider, shop):
    charges = await asyncio.gather(*(ledger.charge(f"order-{number}") for number in range(6)))

    answers = await asyncio.gather(*(refund(shop, charge, 1000) for charge in charges))

    assert Counter(answers) == {(200, None): 2, PAST: 4}
    assert [made["amount"] for made in provider.all("refund")] == [1000, 1000]
    assert sum([len((await ledger.settled(charge["id"]))["refunds"]) for charge in charges]) == 2


@pytest.mark.settings(guard="enforce")
async def test_a_repeat_of_the_refund_that_used_up_the_limit_gets_that_refund(ledger, provider, shop):
    charge, key = await ledger.charge(), {"Idempotency-Key": "press-1"}

    answers = await asyncio.gather(*(refund(shop, charge, 2000, **key) for _ in range(3)))

    assert {*answers, await refund(shop, charge, 2000, **key)} == {(200, None)}
    assert len(provider.all("refund")) == 1


@pytest.mark.settings(guard="enforce")
async def test_a_limited_key_makes_no_refund_by_a_route_that_is_not_counted(ledger, provider, shop):
    charge = await ledger.charge()
    provider.calls.clear()

    assert await refund(shop, charge, 100, **{"Stripe-Account": "acct_other"}) == PAST
    for route in ("/v1/credit_notes", f"/v1/charges/{charge['provider_charge_id']}/refund", "/v1/refunds"):
        assert outcome(await shop.post(route, data={"amount": 100})) == PAST
    assert [call for call in provider.calls if call.method == "POST"] == []


@pytest.mark.settings(guard="watch")
async def test_watching_passes_no_refund_of_a_limited_key(ledger, provider, shop):
    assert await refund(shop, await ledger.charge(), 100) == PAST
    assert provider.all("refund") == []
