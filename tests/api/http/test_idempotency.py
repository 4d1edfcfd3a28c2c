import asyncio
import json

from tests.support.client import Client, order
from tests.support.refused import refused
from tests.support.waiting import eventually


def seen(response):
    return response.status_code, response.content, response.headers["Location"]


async def test_a_key_gives_its_first_answer_byte_for_byte_whoever_asks_and_however_spelt(ledger, provider):
    body = order(description="Café", metadata={"a": "1", "b": "2"})
    first = await ledger.command("/v1/charges", body, key="press-1")
    await ledger.refund((await ledger.settled(first.json()["id"]))["id"])
    _, rotated = await ledger.services.keys.create("tests", "rotated", "app")
    respelt = json.dumps(dict(reversed(body.items())) | {"metadata": {"b": "2", "a": "1"}}, indent=4)

    async with Client(ledger.base_url, rotated) as other:
        replays = [
            await ledger.command("/v1/charges", body, key="press-1"),
            await ledger.command("/v1/charges", body, key='"press-1"'),
            await other.post("/v1/charges", content=respelt, headers={"Idempotency-Key": "press-1"}),
        ]

    assert "Idempotent-Replayed" not in first.headers
    assert [(seen(r), r.headers["Idempotent-Replayed"]) for r in replays] == [(seen(first), "true")] * 3
    assert provider.times_charged() == {"order-1": 1}


async def test_racing_twins_get_one_answer_and_move_money_once(ledger, provider):
    async def race(path, body, key):
        twins = await asyncio.gather(*(ledger.command(path, body, key) for _ in range(12)))
        assert len({seen(twin) for twin in twins}) == 1
        assert [twin.status_code for twin in twins if "Idempotent-Replayed" not in twin.headers] == [202]
        return await ledger.settled(twins[0].json()["id"])

    charge = await race("/v1/charges", order(), "charge")
    await race(f"/v1/charges/{charge['id']}/refunds", {"amount": 1000}, "part")
    assert provider.kept() == {"order-1": 3999}
    await race(f"/v1/charges/{charge['id']}/refunds", {}, "rest")
    assert provider.kept() == {"order-1": 0}


async def test_of_rivals_for_one_key_only_one_is_charged(ledger, provider):
    rivals = await asyncio.gather(*(ledger.command("/v1/charges", order(f"order-{n}"), "shared") for n in range(8)))
    assert sorted(rival.status_code for rival in rivals) == [202] + [422] * 7
    await eventually(provider.times_charged)
    assert len((await ledger.read("/v1/charges"))["data"]) == 1


async def test_a_used_key_is_refused_for_any_other_request(ledger, provider):
    first, second = await ledger.charge("first"), await ledger.charge("second")
    await ledger.settled((await ledger.do(f"/v1/charges/{first['id']}/refunds", key="refund"))["id"])
    elsewhere = await ledger.command(f"/v1/charges/{second['id']}/refunds", key="refund")
    assert refused(elsewhere) == (422, "idempotency_key_reused")
    assert "one key per press of the button" in elsewhere.json()["detail"]
    assert provider.kept()["second"] == 4999

    assert (await ledger.command("/v1/charges", order("second"), "already-paid")).status_code == 200
    assert (await ledger.command("/v1/charges", order("third"), "already-paid")).status_code == 422


async def test_every_command_needs_a_key(app, door):
    del door.headers["Idempotency-Key"]
    commands = {path for path, methods in app.openapi()["paths"].items() if "post" in methods}
    for path in commands - {"/v1/charges/batch", "/v1/customer-exports", "/v1/providers/stripe/webhook"}:
        for headers in ({}, {"Idempotency-Key": '""'}):
            assert refused(await door.post(path, json={}, headers=headers)) == (400, "idempotency_key_required"), path


async def test_a_reused_key_is_told_what_it_was_first_sent_for(ledger):
    charge = await ledger.settled((await ledger.do("/v1/charges", order(), "charge"))["id"])
    refund = await ledger.do(f"/v1/charges/{charge['id']}/refunds", {"amount": 1}, "refund")
    await ledger.do("/v1/cleanups", key="cleanup")

    problems = [
        (await ledger.command("/v1/charges", order("other"), k)).json() for k in ("charge", "refund", "cleanup")
    ]

    assert [(problem["status"], problem.get("charge"), problem.get("refund")) for problem in problems] == [
        (422, charge["id"], None),
        (422, charge["id"], refund["id"]),
        (422, None, None),
    ]
