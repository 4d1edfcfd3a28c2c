from tests.http.refused import refused
from tests.support.client import order
from tests.support.in_process import running_ledger


def keyed(key, reference, **fields):
    return order(reference, **fields) | {"idempotency_key": key}


async def send(ledger, *charges):
    return await ledger.post("/v1/charges/batch", json={"charges": charges})


async def test_each_charge_of_a_batch_is_treated_as_if_sent_alone(ledger, provider):
    alone = await ledger.do("/v1/charges", order("alone"), key="alone")
    expected = [
        (keyed("a", "first"), 202, False),
        (keyed("a", "first"), 202, True),
        (keyed("b", "first"), 200, False),
        (keyed("c", "first", amount=1), 409, False),
        (keyed("a", "second"), 422, False),
        (keyed("alone", "alone"), 202, True),
        (keyed("d", "third", amount=0), 400, False),
        (keyed("d", "third", payment_method="4242424242424242"), 400, False),
        (keyed("d\0", "third"), 400, False),
        (order("third"), 400, False),
        ("not a charge", 400, False),
        (keyed("d", "third"), 202, False),
    ]

    items = (await send(ledger, *(charge for charge, *_ in expected))).json()["data"]

    assert [(item["status"], item["replayed"]) for item in items] == [row[1:] for row in expected]
    assert items[5]["body"] == alone
    assert items[7]["body"]["code"] == "card_number_refused"
    assert await ledger.do("/v1/charges", order("first"), key="a") == items[0]["body"]
    for index in (0, 5, -1):
        await ledger.settled(items[index]["body"]["id"])
    assert provider.times_charged() == {"alone": 1, "first": 1, "third": 1}


async def test_a_batch_holds_up_to_a_thousand_charges_and_four_mebibytes(settings):
    charges = [keyed(f"key-{n}", f"order-{n}") for n in range(1001)]
    async with running_ledger(settings, roles=()) as ledger:
        assert refused(await send(ledger, *charges)) == refused(await send(ledger)) == (400, "invalid_request")
        assert refused(await send(ledger, " " * 4 * 1024 * 1024)) == (413, "body_too_large")
        items = (await send(ledger, *charges[:1000])).json()["data"]

    assert [(item["status"], item["body"]["reference"]) for item in items] == [(202, f"order-{n}") for n in range(1000)]
