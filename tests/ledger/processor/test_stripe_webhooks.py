import time

import orjson
import pytest
from sqlalchemy import select

from api.http.routes.stripe_webhook import MAX_EVENT_BYTES
from ledger.providers.stripe.sandbox import intents
from ledger.store.tables import provider_notices
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.provider import signature
from tests.support.steps import agreed_balance, path, refusal, told, webhooks_followed
from tests.support.waiting import eventually

ROUTE = "/v1/providers/stripe/webhook"


async def kept_webhooks(ledger):
    return await ledger.services.database.run(select(provider_notices))


async def test_events_that_come_twice_in_reverse_and_before_our_own_answer_are_each_booked_once(ledger, provider):
    confirm = provider.upset("POST .*/confirm", hold="answer")
    charge = await ledger.do("/v1/charges", order())
    await eventually(provider.kept)

    assert (await told(ledger, provider, charge))["status"] == "succeeded"

    confirm.release.set()
    refund_call = provider.upset("POST /v1/refunds", hold="answer")
    ours = await ledger.do(path(charge, "refunds"), {"amount": 1000})
    await eventually(lambda: provider.all("refund"))
    provider.play("refund_in_dashboard", provider.all("charge")[0]["id"], 1000)
    provider.play("fail_refund", provider.all("refund")[1]["id"])
    newest_first = provider.all("event")[::-1]
    for event in (*newest_first, *newest_first, *(event | {"id": event["id"] + "_twin"} for event in newest_first)):
        assert (await ledger.send_webhook(event)).status_code == 200
    await webhooks_followed(ledger)
    refund_call.release.set()

    refunds = (await told(ledger, provider, charge))["refunds"]
    assert [(refund["id"] == ours["id"], refund["status"]) for refund in refunds] == [
        (True, "succeeded"),
        (False, "failed"),
    ]
    history = await ledger.history(charge["id"])
    assert (history.count("ChargeSucceeded"), history.count("ChargeRefunded")) == (1, 1)
    assert await agreed_balance(ledger, provider) == 3999


async def test_an_event_is_kept_before_it_is_answered_and_only_names_what_to_read(settings, provider):
    async with running_ledger(settings) as ledger:
        hold, paid = await ledger.charge("hold", capture=False), await ledger.charge("paid", amount=500)
    provider.play("refund_in_dashboard", paid["provider_payment_id"])
    claim = provider.books.get("payment_intent", hold["provider_payment_id"]) | {"status": "succeeded"}
    provider.books.announce("payment_intent.succeeded", claim | {"receipt_email": "payer@example.com"})
    async with running_ledger(settings, roles=()) as only_the_api:
        await only_the_api.take_webhooks(provider)
        kept = str(await kept_webhooks(only_the_api))

    provider.upset("GET /v1/refunds", status=503)
    async with running_ledger(settings) as ledger:
        await webhooks_followed(ledger)
        assert (await ledger.read(path(paid)))["amount_refunded"] == 500
        assert (await ledger.read(path(hold)))["status"] == "authorized"
        assert await agreed_balance(ledger, provider) == 0
    assert hold["provider_payment_id"] in kept
    assert "payer@example.com" not in kept
    assert claim["client_secret"] not in kept


@pytest.fixture
async def event(ledger, provider):
    """Of a refund that the ledger has yet to hear of."""
    provider.play("refund_in_dashboard", (await ledger.charge())["provider_payment_id"])
    return provider.all("event")[-1]


async def test_a_bad_signature_or_body_is_refused_and_changes_nothing(ledger, event):
    body, before = orjson.dumps(event), await ledger.read("/v1/events")

    async def post(content, header):
        headers = {} if header is None else {"Stripe-Signature": header}
        return refusal(await ledger.post(ROUTE, content=content, headers=headers))

    wrong = (None, "", "t=1", "t=x,v1=y", b"t=1,v1=\xff", signature(body, "whsec_other"), signature(body + b" "))
    for header in (*wrong, signature(body, at=time.time() - 400), signature(body).replace("v1", "v0")):
        assert await post(body, header) == (400, "invalid_signature"), header
    assert await post(b"\xff", signature(b"\xff")) == (400, "invalid_signature")
    shapeless = ({}, [], event | {"id": 7}, event | {"id": "e" * 256}, event | {"data": {"object": []}})
    for content in (b"", b"{", *map(orjson.dumps, shapeless)):
        assert await post(content, signature(content)) == (400, "invalid_request"), content
    oversized = orjson.dumps(event | {"padding": "x" * MAX_EVENT_BYTES})
    assert await post(oversized, signature(oversized)) == (413, "body_too_large")
    assert refusal(await ledger.send_webhook(event | {"livemode": True})) == (400, "wrong_mode")

    assert await kept_webhooks(ledger) == []
    assert await ledger.read("/v1/events") == before


async def test_one_right_signature_is_enough_while_the_secret_rolls(ledger, provider, event):
    body = orjson.dumps(event)
    while_the_secret_rolls = f"{signature(body)},v1={'0' * 64}"

    assert (await ledger.post(ROUTE, content=body, headers={"Stripe-Signature": while_the_secret_rolls})).is_success
    assert await agreed_balance(ledger, provider) == 0


@pytest.mark.settings(stripe_api_key="sk_live_for_tests", admin_key=None)
async def test_a_test_mode_event_never_touches_a_live_ledger(settings, provider):
    intents.create(
        provider.books, {"amount": 500, "currency": "zar", "payment_method": "pm_card_visa", "confirm": True}
    )
    (event,) = provider.all("event")
    async with running_ledger(settings, roles=()) as ledger:
        assert refusal(await ledger.send_webhook(event)) == (400, "wrong_mode")
        assert await kept_webhooks(ledger) == []
        assert (await ledger.send_webhook(event | {"livemode": True})).is_success


@pytest.mark.settings(adopt=False)
async def test_events_about_what_is_not_ours_are_kept_and_acknowledged_and_only_a_refund_costs_a_read(ledger, provider):
    params = {"amount": 500, "currency": "zar", "payment_method": "pm_card_visa", "confirm": True}
    intents.create(provider.books, params | {"metadata": {"onceledger_ledger": "ldg_other", "onceledger_charge": "c"}})
    intents.create(provider.books, params)
    provider.play("refund_in_dashboard", refunded := intents.create(provider.books, params)["id"])
    provider.books.announce("customer.created", {"object": "customer", "id": "cus_1"})
    sent = {event["id"] for event in provider.all("event")}

    await ledger.take_webhooks(provider)
    await webhooks_followed(ledger)

    assert {webhook.id for webhook in await kept_webhooks(ledger)} == sent
    assert (await ledger.read("/v1/charges"))["data"] == []
    assert {(call.method, call.path) for call in provider.calls} == {("GET", f"/v1/payment_intents/{refunded}")}


@pytest.mark.settings(adopt=True)
@pytest.mark.parametrize("made_by", ["us", "other code"])
async def test_news_of_a_refund_is_kept_while_its_payment_shows_an_unknown_status(ledger, provider, made_by):
    if made_by == "us":
        payment_id = (await ledger.charge(amount=500, capture=False))["provider_payment_id"]
        provider.play("capture_in_dashboard", payment_id, webhook=False)
    else:
        params = {"amount": 500, "currency": "zar", "payment_method": "pm_card_visa", "confirm": True}
        payment_id = intents.create(provider.books, params)["id"]
    provider.play("refund_in_dashboard", payment_id, 200)
    succeeded = provider.books.get("payment_intent", payment_id)
    provider.books.change(succeeded, status="under_consideration")
    provider.calls.clear()

    assert (await ledger.send_webhook(provider.all("event")[-1])).is_success
    await eventually(lambda: provider.calls)
    provider.books.change(succeeded)
    await webhooks_followed(ledger)

    assert await agreed_balance(ledger, provider) == 300
