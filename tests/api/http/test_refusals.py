"""A refused request is told why, changes nothing, and leaves its key free."""

import json

import pytest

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
    "/v1/charges": ["limit=0", "limit=1001", "status=lost", "from=yesterday", "reference=a%00b"],
    "/v1/events": ["after=-1", f"after={2**63}", "wait=31", "wait=nan", "after_hash=x"],
    "/v1/duplicates": ["window=-1", "confidence=maybe", "to=2026-12-18T16:40:00"],
}


def stored(database_url):
    return sql(database_url, "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM idempotency_keys)")


@pytest.mark.parametrize("field", BAD_VALUES)
async def test_a_bad_value_is_refused_by_its_fields_name(door, field):
    for value in BAD_VALUES[field]:
        response = await door.post("/v1/charges", json=order() | {field: value})
        assert (refused(response), fields_named(response)) == ((400, "invalid_request"), {field}), value


async def test_every_missing_field_is_named(door):
    assert fields_named(await door.post("/v1/charges", json={})) == set(order())


@pytest.mark.parametrize("body", BAD_BODIES, ids=lambda body: repr(body[:20]))
async def test_a_body_that_is_no_usable_json_object_is_refused(door, body):
    assert refused(await door.post("/v1/charges", content=body)) == (400, "invalid_request")


@pytest.mark.parametrize("fields", WITH_CARD_DATA, ids=str)
async def test_card_data_is_refused_and_not_repeated(door, fields):
    response = await door.post("/v1/charges", json=order(**fields))

    assert refused(response) == (400, "card_number_refused")
    assert "4242" not in response.text


@pytest.mark.parametrize("path", ["charges/chg_1/refunds", "charges/chg_1/capture", "sandbox/charges/chg_1"])
async def test_a_null_amount_does_not_stand_for_everything(door, path):
    response = await door.post(f"/v1/{path}", json={"amount": None})

    assert refused(response) == (400, "invalid_request")
    assert "amount: must be a whole number, not null. Leave it out" in response.json()["detail"]


async def test_a_null_version_does_not_drop_the_guard_on_a_refund(door):
    response = await door.post("/v1/charges/chg_1/refunds", json={"if_version": None})

    assert refused(response) == (400, "invalid_request")
    assert "if_version: must be a whole number, not null. Leave it out" in response.json()["detail"]


@pytest.mark.parametrize(("path", "query"), [(path, query) for path in BAD_QUERIES for query in BAD_QUERIES[path]])
async def test_a_bad_query_parameter_is_refused_by_its_name(door, path, query):
    response = await door.get(f"{path}?{query}")

    assert (refused(response), fields_named(response)) == ((400, "invalid_request"), {query.partition("=")[0]})


async def test_a_method_that_the_route_lacks_is_refused(door):
    assert refused(await door.delete("/v1/charges")) == (405, "method_not_allowed")


async def test_a_bad_request_changes_nothing_and_leaves_its_key_free(ledger, provider, database_url, subtests):
    def post(path="/v1/charges", **content):
        return ledger.post(path, headers=KEY, **content)

    before = stored(database_url)
    for body in (order(amount=0), order(payment_method=CARD), []):
        assert (await post(json=body)).status_code == 400
    for amount, currency in [(1001, "KWD"), (150, "MGA"), (1000, "UGX")]:
        with subtests.test("an amount that the provider cannot express is refused", currency=currency):
            assert refused(await post(json=order(amount=amount, currency=currency))) == (400, "amount_not_supported")
    for path, field, value in [("/v1/charges", "cursor", "x"), ("/v1/events", "after_hash", "0" * 64)]:
        with subtests.test("a place in a list that cannot be one is refused", field=field):
            response = await ledger.get(path, params={field: value})
            assert (refused(response), fields_named(response)) == ((400, "invalid_request"), {field})
    for some_id in ("chg_none", "%00", "%ED%A0%80", "x" * 5000):
        with subtests.test("an unknown id is not found", id=some_id[:20]):
            for path in ("charges/{}", "charges/{}/events", "refunds/{}", "customers/{}", "nothing/{}"):
                assert refused(await ledger.get(f"/v1/{path.format(some_id)}")) == (404, "not_found"), path
            assert refused(await post(f"/v1/charges/{some_id}/refunds", json={})) == (404, "not_found")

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


async def conflict(ledger, path, body):
    status, code = refused(await ledger.post(path, json=body, headers=KEY))
    assert status == 409
    return code


async def test_a_reference_in_use_names_its_charge_and_leaves_the_key_free(ledger):
    paid = await ledger.charge("paid")

    for change in ({"amount": 1}, {"currency": "USD"}, {"customer": "c-1"}, {"payment_method": "pm_card_other"}):
        response = await ledger.post("/v1/charges", json=order("paid", **change), headers=KEY)
        assert (refused(response), response.json()["charge"]) == ((409, "reference_in_use"), paid["id"]), change
        assert response.json()["differs"] == list(change)

    assert (await ledger.post("/v1/charges", json=order("new"), headers=KEY)).status_code == 202


async def test_a_conflict_with_earlier_refunds_names_its_cause(ledger, provider):
    paid = await ledger.charge("paid")
    refunds = f"/v1/charges/{paid['id']}/refunds"

    assert await conflict(ledger, refunds, {"amount": 5000}) == "refund_exceeds_charge"
    await ledger.refund(paid["id"], amount=1000, reference="return-1")
    assert await conflict(ledger, refunds, {"amount": 4000}) == "refund_exceeds_charge"
    assert await conflict(ledger, refunds, {"amount": 5, "reference": "return-1"}) == "refund_reference_in_use"
    assert await conflict(ledger, refunds, {"if_version": paid["version"]}) == "charge_changed"
    await ledger.refund(paid["id"])
    assert await conflict(ledger, refunds, {}) == "refund_exceeds_charge"
    assert await conflict(ledger, "/v1/charges", order("paid")) == "reference_refunded"
    assert provider.kept() == {"paid": 0}


async def test_a_stolen_cards_charge_is_neither_refunded_nor_tried_again(ledger):
    stolen = order("stolen", payment_method="pm_card_chargeDeclinedStolenCard")
    declined = await ledger.charge(**stolen)

    assert await conflict(ledger, f"/v1/charges/{declined['id']}/refunds", {}) == "charge_not_refundable"
    assert await conflict(ledger, "/v1/charges", stolen) == "do_not_retry"


async def test_a_disputed_charge_is_not_refunded(ledger, provider):
    disputed = await ledger.charge("disputed")
    provider.play("open_chargeback", disputed["provider_payment_id"])
    await ledger.take_webhooks(provider)
    await ledger.until(f"/v1/charges/{disputed['id']}", lambda charge: charge["disputes"])

    assert await conflict(ledger, f"/v1/charges/{disputed['id']}/refunds", {}) == "charge_disputed"
    assert provider.kept() == {"disputed": 4999}
