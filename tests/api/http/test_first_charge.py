from tests.support.client import order


async def test_an_order_is_charged_once_and_reaches_the_books(ledger, provider):
    first = await ledger.command("/v1/charges", order(), key="press-1")
    charge = await ledger.settled(first.json()["id"])
    again = await ledger.command("/v1/charges", order(), key="press-2")

    assert (first.status_code, again.status_code) == (202, 200)
    assert charge["status"] == "succeeded"
    assert charge["created_at"] == first.json()["created_at"]
    assert provider.times_charged() == {"order-1": 1}
    assert await ledger.balances() == {"provider:stripe": 4999, "sales": -4999}


async def test_a_lost_answer_charges_once(ledger, provider):
    provider.upset("POST .*/confirm", mishap="answer_lost")
    charge = await ledger.charge()
    await ledger.refund(charge["id"], amount=999)
    await ledger.take_webhooks(provider)

    assert provider.kept() == {"order-1": 4000}


async def test_the_command_line_sees_what_a_real_instance_charged(serve, cli):
    instance = await serve()
    await instance.client.charge()

    assert (await cli("balances", "--json")).json()["data"] == (await instance.client.read("/v1/balances"))["data"]
    assert await instance.stop() == 0
