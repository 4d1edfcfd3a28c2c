import json
import os

from api.runtime import logs
from ledger.metrics import COUNTED
from tests.support.client import ADMIN_KEY, Client, order
from tests.support.provider import WEBHOOK_SECRET

CARD = "4000056655665556"


async def test_logs_are_json_with_a_request_id_and_hold_no_secret_card_or_address(serve, provider, database_url):
    instance = await serve(log_level="debug", database_url=database_url.replace("onceledger@", "onceledger:sesame@"))
    shop = instance.client
    provider.upset("POST .*/confirm", status=401)
    charge = await shop.charge(email="thandi@example.com")
    await shop.take_webhooks(provider)
    await shop.command("/v1/charges", order(payment_method=CARD))
    await shop.command("/v1/charges", order(metadata={"card_number": CARD, CARD: 1}))
    await shop.post("/v1/charges", content=f'{{"payment_method": "{CARD}"', headers={"Idempotency-Key": CARD})
    await shop.get(f"/v1/charges/{CARD}?customer=thandi@example.com")
    await shop.get(f"/{CARD}")
    async with Client(shop.base_url, "olk_a_key_for_another_ledger") as stranger:
        await stranger.get("/v1/charges")
    traced = await shop.get(f"/v1/charges/{charge['id']}", headers={"X-Request-Id": "trace-0001"})
    await shop.do("/v1/charges", order(), key="press-1")
    reused = await shop.command("/v1/charges", order("order-2"), key="press-1")
    assert await instance.stop() == 0

    greeting, _, log = instance.output.partition("\n\n")
    lines = [json.loads(line) for line in log.splitlines()]
    assert "Onceledger is serving" in greeting
    assert all({"time", "level", "event"} <= line.keys() for line in lines)

    def of(response, *names):
        request_id = response.headers["X-Request-Id"]
        return [tuple(line[name] for name in names) for line in lines if line.get("request_id") == request_id]

    assert of(traced, "request_id", "route", "status", "actor") == [
        ("trace-0001", "/v1/charges/{charge_id}", 200, "admin")
    ]
    assert of(reused, "level", "code") == [("error", "idempotency_key_reused"), ("info", "idempotency_key_reused")]
    for secret in (CARD, "thandi", ADMIN_KEY, "olk_", provider.api_key, WEBHOOK_SECRET, "sesame", "_secret_"):
        assert secret not in instance.output


def test_a_pipe_that_nobody_reads_loses_lines_and_the_next_begins_on_its_own(monkeypatch):
    monkeypatch.setattr(logs, "_PATIENCE_SECONDS", 0)
    reading, writing = os.pipe()
    lost_before = COUNTED.get_sample_value("onceledger_log_lines_lost_total")
    with os.fdopen(reading, "rb", 0) as reader, os.fdopen(writing, "w") as writer:
        output = logs.LossyOutput(writer)
        output.write(b"x" * 2**21 + b"\n")
        output.write(b"lost\n")
        assert set(reader.read(2**21)) == set(b"x")
        output.write(b"next\n")

        assert reader.read(100) == b"\nnext\n"
    assert COUNTED.get_sample_value("onceledger_log_lines_lost_total") == lost_before + 2
