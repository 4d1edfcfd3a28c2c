"""Whatever takes a charge's id takes the provider's too."""

import pytest

from tests.api.console.conftest import visitor  # noqa: F401
from tests.support.refused import refused


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None)
async def test_every_route_of_a_charge_takes_the_providers_id_and_answers_with_ours(ledger):
    held, dropped = await ledger.charge("held", capture=False), await ledger.charge("dropped", capture=False)
    waiting = await ledger.charge("waiting", payment_method="pm_card_threeDSecure2Required", customer_present=True)
    asked = set()

    async def ask(route, charge, body=None, name="provider_payment_id", **query):
        asked.add(route)
        path = route.format(charge_id=charge[name])
        return await (ledger.read(path, **query) if body is None else ledger.do(path, body))

    assert (await ask("/v1/charges/{charge_id}/action", waiting))["client_secret"]
    assert (await ask("/v1/sandbox/charges/{charge_id}", waiting, {"happening": "pass_challenge"}))["id"] == waiting[
        "id"
    ]
    assert (await ask("/v1/charges/{charge_id}/cancel", dropped, {}))["id"] == dropped["id"]
    assert (await ask("/v1/charges/{charge_id}/capture", held, {}))["id"] == held["id"]
    paid = await ledger.settled(held["id"])
    for name in ("provider_payment_id", "provider_charge_id"):
        first = (await ask("/v1/charges/{charge_id}/events", paid, name=name))["data"][0]
        then = await ask("/v1/charges/{charge_id}", paid, name=name, at_position=first["position"])
        refund = await ask("/v1/charges/{charge_id}/refunds", paid, {"amount": 100, "reference": "return-1"}, name)
        assert (then["id"], then["provider_payment_id"], refund["charge"]) == (paid["id"], None, paid["id"])
        assert (await ask("/v1/charges/{charge_id}/refresh", paid, {}, name))["id"] == paid["id"]
        assert len((await ask("/v1/charges/{charge_id}", paid, name=name, wait=5))["refunds"]) == 1

    assert asked == {path for path in (await ledger.read("/openapi.json"))["paths"] if "{charge_id}" in path}


async def test_the_id_of_a_refund_is_not_its_charges(ledger):
    refund = await ledger.refund((await ledger.charge())["id"], amount=100)

    for some_id in (refund["id"], refund["provider_refund_id"]):
        assert refused(await ledger.command(f"/v1/charges/{some_id}/refunds")) == (404, "not_found")


async def test_the_console_shows_and_refunds_a_charge_by_the_providers_id(ledger, visitor):  # noqa: F811
    charge, agent = await ledger.charge(), await visitor("agent-1", "support")

    back = await agent.act(f"/console/charges/{charge['provider_charge_id']}/refund", amount="10.00")

    assert charge["id"] in (await agent.open(back)).text
    assert (await ledger.settled(charge["id"]))["amount_refunded"] == 1000
