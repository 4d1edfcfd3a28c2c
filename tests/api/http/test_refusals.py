"""Every refused request here goes under one key, which must still be free at the end."""

import json

from tests.support.client import order
from tests.support.postgres import sql
from tests.support.refused import fields_named, refused

KEY = {"Idempotency-Key": "the-one-key"}
CARD = "4242424242424242"

BAD_VALUES = {
    "amount": [19.99, 1999.0, "1999", True, 0, -1, None, 10**12, 10**30, [1]],
    "currency": ["", "ZA", "RAND", "ABC", "XAU", "\N{LATIN SMALL LETTER LONG S}ek", 710, None],
    "reference": ["", "  ", "r" * 256, "a\0b", 1001, None],
    "customer": ["", "c" * 256, "a\0b", 42],
    "payment_method": ["", "p" * 256, "a\0b", {}],
    "provider_customer": ["", "a\0b", "thandi@example.com"],
    "description": ["d" * 1001, "a\0b", 5],
    "email": ["thandi", "a\0b@example.com", "a@example.com\nBcc: b@example.com"],
    "statement_descriptor_suffix": ["s" * 23, "<b>", "a\0b"],
    "capture": ["true", 1],
    "expires_at": ["tomorrow", "2026-12-18T16:40:00", 1766076000, "0001-01-01T00:00:00+14:00"],
    "metadata": [
        {str(n): "v" for n in range(41)},
        {"n" * 41: "v"},
        {"n": "v" * 501},
        {"n": 1},
        {"n": {"deeper": "v"}},
        {"n": "a\0b"},
        {"a\0b": "v"},
        {"onceledger_charge": "chg_1"},
        ["v"],
    ],
    "colour": ["red"],
}
BAD_BODIES = [
    b"{",
    b"[]",
    b"null",
    b"\xff\xfe",
    b"[" * 20_000,
    b'{"a":' * 500 + b"1" + b"}" * 500,
    b'{"amount": NaN}',
    json.dumps(order(description="\ud800")).encode(),
]
WITH_CARD_DATA = [
    {"payment_method": CARD},
    {"payment_method": "4242 4242 4242 4242"},
    {"payment_method": int(CARD)},
    {"card_number": CARD},
    {"card": {"number": CARD}},
    {"metadata": {"cardNumber": "4242-4242-4242-4242"}},
    {"metadata": {"PAN": CARD}},
    {"metadata": {"cvc": "123"}},
]
BAD_QUERIES = {
    "/v1/charges": ["limit=0", "limit=1001", "cursor=x", "status=lost", "from=yesterday", "reference=a%00b"],
    "/v1/events": ["after=-1", f"after={2**63}", "wait=31", "wait=nan", "after_hash=x", f"after_hash={'0' * 64}"],
    "/v1/duplicates": ["window=-1", "confidence=maybe", "to=2026-12-18T16:40:00"],
}


def stored(database_url):
    return sql(database_url, "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM idempotency_keys)")


async def test_a_bad_request_is_told_why_and_changes_nothing(ledger, provider, database_url):
    def post(**content):
        return ledger.post("/v1/charges", headers=KEY, **content)

    before = stored(database_url)
    for field, values in BAD_VALUES.items():
        for value in values:
            response = await post(json=order() | {field: value})
            assert refused(response) == (400, "invalid_request"), (field, value)
            assert fields_named(response) == {field}
    assert fields_named(await post(json={})) == set(order())
    for body in BAD_BODIES:
        assert refused(await post(content=body)) == (400, "invalid_request"), body[:20]
    for fields in WITH_CARD_DATA:
        response = await post(json=order(**fields))
        assert refused(response) == (400, "card_number_refused"), fields
        assert "4242" not in response.text
    for amount, currency in [(1001, "KWD"), (150, "MGA"), (1000, "UGX")]:
        assert refused(await post(json=order(amount=amount, currency=currency))) == (400, "amount_not_supported")
    for path, queries in BAD_QUERIES.items():
        for query in queries:
            response = await ledger.get(f"{path}?{query}")
            assert refused(response) == (400, "invalid_request"), query
            assert fields_named(response) == {query.partition("=")[0]}

    for some_id in ("chg_none", "%00", "%ED%A0%80", "x" * 5000):
        for path in ("charges/{}", "charges/{}/events", "refunds/{}", "customers/{}", "nothing/{}"):
            assert refused(await ledger.get(f"/v1/{path.format(some_id)}")) == (404, "not_found"), path
        assert refused(await ledger.post(f"/v1/charges/{some_id}/refunds", json={}, headers=KEY)) == (404, "not_found")
    assert refused(await ledger.delete("/v1/charges")) == (405, "method_not_allowed")

    assert (stored(database_url), provider.calls) == (before, [])
    assert (await post(json=order())).status_code == 202


async def test_a_request_at_every_limit_is_charged_and_one_past_it_is_not_read(ledger, provider):
    metadata = {f"{n:040}": "é" * 500 for n in range(40)}
    largest = order("r" * 255, customer="c" * 255, description="d" * 1000, metadata=metadata)
    body = json.dumps(largest, ensure_ascii=False).encode().ljust(64 * 1024)

    async def in_pieces():
        yield body
        yield b" "

    for too_large in (body + b" ", in_pieces()):
        assert refused(await ledger.post("/v1/charges", content=too_large, headers=KEY)) == (413, "body_too_large")
    accepted = await ledger.post("/v1/charges", content=body, headers=KEY)

    assert (await ledger.settled(accepted.json()["id"]))["metadata"] == metadata
    assert provider.times_charged() == {"r" * 255: 1}


async def test_only_card_numbers_are_taken_for_card_numbers(ledger):
    metadata = {"loyalty_card_number": "6001234567890123", "order_number": CARD, "company": "1234567890123"}

    assert (await ledger.charge("4111111111111111", metadata=metadata))["status"] == "succeeded"


async def test_a_conflict_names_its_cause_and_leaves_the_key_free(ledger, provider):
    async def conflict(path, body):
        response = await ledger.post(path, json=body, headers=KEY)
        assert refused(response)[0] == 409
        return response.json()

    paid = await ledger.charge("paid")
    refunds = f"/v1/charges/{paid['id']}/refunds"
    for change in ({"amount": 1}, {"currency": "USD"}, {"customer": "c-1"}, {"payment_method": "pm_card_other"}):
        problem = await conflict("/v1/charges", order("paid", **change))
        assert (problem["code"], problem["charge"]) == ("reference_in_use", paid["id"])
    assert (await conflict(refunds, {"amount": 5000}))["code"] == "refund_exceeds_charge"
    await ledger.refund(paid["id"], amount=1000, reference="return-1")
    assert (await conflict(refunds, {"amount": 4000}))["code"] == "refund_exceeds_charge"
    assert (await conflict(refunds, {"amount": 5, "reference": "return-1"}))["code"] == "refund_reference_in_use"
    assert (await conflict(refunds, {"if_version": paid["version"]}))["code"] == "charge_changed"
    await ledger.refund(paid["id"])
    assert (await conflict(refunds, {}))["code"] == "refund_exceeds_charge"
    assert (await conflict("/v1/charges", order("paid")))["code"] == "reference_refunded"

    stolen = order("stolen", payment_method="pm_card_chargeDeclinedStolenCard")
    declined = await ledger.charge(**stolen)
    assert (await conflict(f"/v1/charges/{declined['id']}/refunds", {}))["code"] == "charge_not_refundable"
    assert (await conflict("/v1/charges", stolen))["code"] == "do_not_retry"

    disputed = await ledger.charge("disputed")
    provider.play("open_chargeback", disputed["provider_payment_id"])
    await ledger.take_webhooks(provider)
    await ledger.until(f"/v1/charges/{disputed['id']}", lambda charge: charge["disputes"])
    assert (await conflict(f"/v1/charges/{disputed['id']}/refunds", {}))["code"] == "charge_disputed"

    assert provider.kept() == {"paid": 0, "disputed": 4999}
    assert (await ledger.post("/v1/charges", json=order("new"), headers=KEY)).status_code == 202
