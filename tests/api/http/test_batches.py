import asyncio

import psycopg

from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.refused import refused
from tests.support.waiting import eventually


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


async def test_a_billing_run_sent_twice_charges_once_and_keeps_each_payers_address(ledger, provider, database_url):
    declined = await ledger.charge("order-20", payment_method="pm_card_chargeDeclined")
    charges = [keyed(f"key-{n}", f"order-{n}", email=f"payer-{n % 3}@example.com") for n in range(40)]
    charges[30] |= {"currency": "KWD", "amount": 4999}

    first, second = [(await send(ledger, *charges)).json()["data"] for _ in range(2)]

    assert first.pop(30) == (inexpressible := second.pop(30))
    assert inexpressible["body"]["code"] == "amount_not_supported"
    assert {(item["status"], item["replayed"]) for item in first} == {(202, False)}
    assert second == [item | {"replayed": True} for item in first]
    assert (declined["status"], first[20]["body"]["attempt"]) == ("failed", 2)
    for item in first:
        await ledger.settled(item["body"]["id"])
    assert provider.times_charged() == {f"order-{n}": 1 for n in range(40) if n != 30}
    addresses = "SELECT stream, email FROM events JOIN payers ON token = data::json #>> '{terms,payer}'"
    assert dict(sql(database_url, addresses)) == {
        f"payment:order-{n}": f"payer-{n % 3}@example.com" for n in range(40) if n != 30
    }


async def test_a_batchs_charges_wait_in_their_own_lane_even_as_second_attempts(settings, database_url):
    async with running_ledger(settings, roles=()) as ledger:
        await ledger.do(f"/v1/charges/{(await ledger.do('/v1/charges', order('again')))['id']}/cancel")
        await ledger.do("/v1/charges", order("checkout"))
        await send(ledger, keyed("a", "new"), keyed("b", "again"), keyed("c", "checkout"))

    lanes = dict(sql(database_url, "SELECT subject, lane FROM work WHERE subject LIKE 'payment:%'"))
    assert lanes == {"payment:new": "bulk", "payment:again": "bulk", "payment:checkout": "charges"}


async def test_a_batchs_charge_keeps_its_lane_through_a_429(ledger, provider, database_url):
    busy = provider.upset("POST /v1/payment_intents", times=1000, status=429)

    await send(ledger, keyed("a", "new"))
    await eventually(lambda: busy.met > 1)

    assert sql(database_url, "SELECT lane FROM work WHERE subject = 'payment:new'") == [("bulk",)]


async def test_an_outage_refuses_the_whole_batch_and_sending_it_again_completes_it(settings, database_url):
    charges = [keyed(f"key-{n}", f"order-{n}") for n in range(40)]
    async with running_ledger(settings, roles=()) as ledger:
        await send(ledger, *charges[:5])
        with psycopg.connect(database_url) as holder:
            holder.execute("SELECT lock_log()")
            sending = asyncio.create_task(send(ledger, *charges))
            cut_off = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted AND database = "
            cut_off += "(SELECT oid FROM pg_database WHERE datname = current_database())"
            await eventually(lambda: sql(database_url, cut_off))
        assert refused(await sending) == (503, "database_unavailable")
        items = (await send(ledger, *charges)).json()["data"]

    assert [(item["status"], item["body"]["reference"]) for item in items] == [(202, f"order-{n}") for n in range(40)]
    assert sql(database_url, "SELECT count(*) FROM events WHERE type = 'ChargeRequested'") == [(40,)]
