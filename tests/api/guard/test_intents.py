import asyncio
from datetime import timedelta

import pytest

from ledger.guard import rules
from ledger.service.runner import utc_now
from tests.api.guard.old_code import INTENTS, OldCode, attempts, made, old_code, refusal, statuses
from tests.support.client import order
from tests.support.damage import at_provider
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(ledger):
    async with old_code(ledger) as client:
        yield client


async def test_callers_who_come_together_under_new_keys_get_one_payment(shop, ledger, provider):
    answers = await asyncio.gather(*(shop.pay() for _ in range(6)))

    assert len({made(answer)["id"] for answer in answers}) == 1
    assert provider.times_charged() == {"order-1": 1}
    assert sum("Onceledger-Repeat" not in answer.headers for answer in answers) == 1
    (charge,) = await attempts(ledger)
    assert charge["status"] == "succeeded"
    await ledger.until(f"/v1/charges/{charge['id']}", lambda found: found["card"])


@pytest.mark.parametrize("card", ["answerLost", "stored500AfterCharging"])
async def test_a_confirm_with_no_clear_answer_is_settled_by_a_read(shop, provider, card):
    assert made(await shop.pay(card))["status"] == "succeeded"
    assert provider.times_charged() == {"order-1": 1}


async def test_an_unknown_outcome_is_a_503_and_a_key_that_is_stuck_on_a_500_still_pays(shop, provider):
    first = await shop.pay("stored500", key="job")
    again = await shop.pay("stored500", key="job")

    assert (*refusal(first), first.headers["Stripe-Should-Retry"]) == (503, "outcome_unknown", "true")
    assert made(again)["status"] == "succeeded"
    assert provider.times_charged() == {"order-1": 1}


async def test_a_create_that_replays_a_cancelled_intent_makes_another(shop, provider):
    provider.upset("POST /v1/payment_intents$", mishap="answer_lost")
    assert refusal(await shop.pay()) == (503, "outcome_unknown")
    (lost,) = provider.all("payment_intent")
    at_provider(provider, f"{INTENTS}/{lost['id']}/cancel")

    assert made(await shop.pay(key="second"))["status"] == "succeeded"
    assert statuses(provider, "payment_intent") == {"canceled": 1, "succeeded": 1}


async def test_a_declined_card_is_not_tried_again_after_an_update_has_wiped_the_error(shop, provider):
    provider.upset("POST .*/confirm", mishap="error_after")
    provider.upset("GET /v1/payment_intents/.*", times=999, status=500)
    assert refusal(await shop.pay("chargeDeclinedStolenCard", key="job")) == (503, "outcome_unknown")
    (intent,) = provider.all("payment_intent")
    provider.calm()
    made(await shop.call(f"{INTENTS}/{intent['id']}", {"description": "Gift"}))

    assert refusal(await shop.pay("chargeDeclinedStolenCard", key="job")) == (402, "card_declined")
    assert statuses(provider, "charge") == {"failed": 1}


async def test_a_second_card_pays_the_same_intent_and_the_first_key_stays_declined(shop, provider):
    declined = await shop.pay("chargeDeclined", key="first")
    provider.forget_keys()
    again = await shop.pay("chargeDeclined", key="first")
    paid = made(await shop.pay())

    assert refusal(declined) == refusal(again) == (402, "card_declined")
    assert again.json()["error"]["decline_code"] == "generic_decline"
    assert paid["id"] == declined.json()["error"]["payment_intent"]["id"]
    assert statuses(provider, "charge") == {"failed": 1, "succeeded": 1}
    assert refusal(await shop.pay("chargeDeclined")) == (400, "reference_in_use")


async def test_a_key_makes_no_second_object_and_takes_no_other_parameters(shop, provider):
    first = made(await shop.intent(key="tab"))
    made(await shop.intent(amount=6000))
    provider.forget_keys()

    again = made(await shop.intent(key="tab"))
    assert (again["id"], again["status"]) == (first["id"], "canceled")
    assert (await shop.intent(key="tab", order="order-2")).json()["error"]["type"] == "idempotency_error"
    assert len(provider.all("payment_intent")) == 2


async def test_other_terms_replace_an_unpaid_intent_which_is_marked_first(shop, ledger, provider):
    made(await shop.intent())
    made(await shop.intent(amount=6000))

    old, new = provider.all("payment_intent")
    (told,) = (event for event in provider.all("event") if event["type"] == "payment_intent.canceled")
    assert told["data"]["object"]["metadata"]["onceledger_replaced"]
    assert (old["status"], new["amount"]) == ("canceled", 6000)
    assert [charge["cancel_reason"] for charge in await attempts(ledger)] == ["replaced", None]


async def test_an_intent_that_is_paid_as_it_is_being_replaced_counts_as_paid(shop, provider):
    first = made(await shop.intent())
    cancel = provider.upset("POST .*/cancel", hold="request")
    second = asyncio.ensure_future(shop.intent(amount=6000))
    await eventually(lambda: cancel.met)
    provider.pay(first["id"], webhook=False)
    cancel.release.set()

    assert refusal(await second) == (400, "reference_in_use")
    (only,) = provider.all("payment_intent")
    assert "onceledger_replaced" not in only["metadata"]


async def test_a_call_that_a_pause_overtakes_makes_no_intent(shop, ledger, provider):
    made(await shop.intent())
    cancel = provider.upset("POST .*/cancel", hold="answer")
    second = asyncio.ensure_future(shop.intent(amount=6000))
    await eventually(lambda: cancel.met)
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "A drill"})
    cancel.release.set()

    assert refusal(await second) == (503, "paused")
    assert statuses(provider) == {"canceled": 1}


async def test_an_updated_intent_is_not_handed_to_another_caller(shop):
    first = made(await shop.intent())
    made(await shop.call(f"{INTENTS}/{first['id']}", {"receipt_email": "first@example.com"}))

    assert made(await shop.intent())["id"] != first["id"]


async def test_an_unconfirmed_repeat_leaves_its_own_card_on_the_intent(shop):
    first = made(await shop.intent(payment_method="pm_card_visa"))
    second = made(await shop.intent(payment_method="pm_card_mastercard"))

    assert (second["id"], second["payment_method"]) == (first["id"], "pm_card_mastercard")


async def test_a_paid_order_is_told_so_only_on_its_own_terms_for_a_day_and_while_it_stands(shop, ledger, provider):
    paid = made(await shop.pay())

    assert refusal(await shop.pay("mastercard")) == (400, "reference_in_use")
    assert refusal(await shop.pay(more={"shipping[name]": "Another"})) == (400, "reference_in_use")
    assert (await ledger.command("/v1/charges", order())).status_code == 409
    made(await shop.give_back(paid, amount=None))
    assert refusal(await shop.pay()) == (400, "reference_refunded")
    assert provider.times_charged() == {"order-1": 1}


async def test_a_renewal_that_reuses_an_order_id_is_not_told_that_it_is_paid(shop, ledger):
    made(await shop.pay(key="order-1"))
    ledger.services.log.now = lambda: utc_now() + timedelta(hours=25)

    assert refusal(await shop.pay()) == refusal(await shop.pay(key="order-1")) == (400, "reference_in_use")


async def test_a_hold_is_never_replaced_and_is_captured_once(shop, ledger, provider):
    hold = made(await shop.pay(capture_method="manual"))
    capture = f"{INTENTS}/{hold['id']}/capture"

    assert refusal(await shop.pay(capture_method="manual", amount=6000)) == (400, "reference_in_use")
    provider.upset("POST .*/capture", mishap="answer_lost")
    for _ in range(2):
        assert made(await shop.call(capture, {"amount_to_capture": 3000}, key="ship"))["amount_received"] == 3000
    (charge,) = await attempts(ledger)
    assert (charge["status"], charge["amount_captured"]) == ("succeeded", 3000)


async def test_a_hold_that_is_on_its_way_is_neither_replaced_nor_marked(shop, ledger, provider):
    confirm = provider.upset("POST .*/confirm", hold="request")
    hold = asyncio.ensure_future(shop.pay(capture_method="manual"))
    await eventually(lambda: confirm.met)
    ledger.services.log.now = lambda: utc_now() + timedelta(seconds=10)

    assert refusal(await shop.pay(capture_method="manual", amount=6000)) == (503, "outcome_unknown")
    confirm.release.set()
    assert made(await hold)["status"] == "requires_capture"
    assert "onceledger_replaced" not in made(await hold)["metadata"]


async def test_the_apis_charge_holds_its_order_against_the_guard(shop, ledger, provider):
    await ledger.charge()

    assert refusal(await shop.pay()) == (400, "reference_in_use")
    assert provider.times_charged() == {"order-1": 1}


async def test_the_api_takes_over_a_reservation_and_its_intent_is_never_handed_out(shop, ledger, provider):
    create = provider.upset("POST /v1/payment_intents", hold="answer")
    slow = asyncio.ensure_future(shop.pay())
    await eventually(lambda: create.met)
    await ledger.charge()
    create.release.set()

    assert refusal(await slow) == (400, "reference_in_use")
    spare = provider.all("payment_intent")[0]
    confirm = await shop.call(f"{INTENTS}/{spare['id']}/confirm", {"payment_method": "pm_card_visa"})
    assert refusal(confirm) == (400, "reference_in_use")
    assert provider.times_charged() == {"order-1": 1}


async def test_of_two_intents_from_before_the_guard_only_one_may_pay(shop, provider):
    async with OldCode(provider.url, provider.api_key) as straight:
        tabs = [made(await straight.intent()) for _ in range(2)]
    card = {"payment_method": "pm_card_visa", "off_session": "true"}

    answers = [await shop.call(f"{INTENTS}/{tab['id']}/confirm", card) for tab in tabs]

    assert list(map(refusal, answers)) == [(200, None), (400, "reference_in_use")]


async def test_an_update_may_not_move_a_payment_to_another_order(shop):
    intent = made(await shop.intent())
    path = f"{INTENTS}/{intent['id']}"

    for change in ({"metadata[order_id]": "order-2"}, {"metadata[order_id]": ""}, {"metadata": ""}):
        assert refusal(await shop.call(path, change)) == (400, "reference_changed")
    copied = {f"metadata[{name}]": value for name, value in intent["metadata"].items()}
    assert made(await shop.call(path, copied | {"metadata[note]": "a"}))["metadata"]["note"] == "a"


async def test_an_unpaid_intent_is_no_backlog_and_a_browsers_payment_is_booked(shop, ledger, provider):
    intent = made(await shop.intent())
    assert (await ledger.read("/v1/processing"))["waiting"] == []

    provider.pay(intent["id"])
    await ledger.take_webhooks(provider)

    await ledger.until("/v1/references/order-1", lambda found: found["state"] == "paid")


async def test_one_cards_decline_is_never_put_down_to_the_card_that_pays(shop, provider):
    first = provider.upset("POST .*/confirm", hold="request", mishap="answer_lost")
    second = provider.upset("POST .*/confirm", hold="request")
    declined = asyncio.ensure_future(shop.pay("chargeDeclined", key="first"))
    await eventually(lambda: first.met)
    paid = asyncio.ensure_future(shop.pay(key="second"))
    await eventually(lambda: second.met)
    first.release.set()
    assert refusal(await declined) == (503, "outcome_unknown")
    assert refusal(await shop.pay("chargeDeclined", key="first")) == (402, "card_declined")
    second.release.set()

    assert made(await paid)["id"] == made(await shop.pay(key="second"))["id"]
    assert statuses(provider, "charge") == {"failed": 1, "succeeded": 1}


async def test_a_browsers_decline_is_never_put_down_to_a_confirm_that_is_on_its_way(shop, ledger, provider):
    intent = made(await shop.intent())
    confirm = provider.upset("POST .*/confirm", hold="request")
    paid = asyncio.ensure_future(shop.pay(key="server"))
    await eventually(lambda: confirm.met)
    provider.pay(intent["id"], "chargeDeclined")
    await ledger.take_webhooks(provider)
    await ledger.until(f"/v1/charges/{intent['id']}", lambda charge: charge["failure"])
    confirm.release.set()

    assert made(await paid)["id"] == made(await shop.pay(key="server"))["id"] == intent["id"]
    assert statuses(provider, "charge") == {"failed": 1, "succeeded": 1}


@pytest.mark.parametrize("name", ["order_id", "onceledger_reference"])
async def test_an_old_intent_that_gets_its_order_with_its_confirm_cannot_pay_it_again(shop, provider, name):
    async with OldCode(provider.url, provider.api_key) as straight:
        first, second = [f"{INTENTS}/{made(await straight.intent(order=None))['id']}" for _ in range(2)]
    card, named = {"payment_method": "pm_card_visa", "off_session": "true"}, {f"metadata[{name}]": "order-1"}

    made(await shop.call(first, named))
    made(await shop.call(f"{first}/confirm", card))

    assert refusal(await shop.call(f"{second}/confirm", card | named)) == (400, "reference_in_use")


async def test_a_part_of_a_hold_is_captured_once_under_any_keys(shop, provider):
    capture = f"{INTENTS}/{made(await shop.pay(capture_method='manual'))['id']}/capture"
    part = {"amount_to_capture": 1000, "final_capture": "false"}
    second = part | {"metadata[parcel]": "2"}

    made(await shop.call(capture, part))
    assert refusal(await shop.call(capture, part)) == (400, "capture_repeated")
    provider.upset("POST .*/capture", status=502)
    assert refusal(await shop.call(capture, second)) == (503, "outcome_unknown")
    assert provider.kept() == {"order-1": 1000}
    made(await shop.call(capture, second))
    assert provider.kept() == {"order-1": 2000}


async def test_a_job_that_never_stops_trying_stops_adding_to_the_log(shop, ledger, monkeypatch):
    monkeypatch.setattr(rules, "_MAX_CHARGES_A_DAY", 3)
    assert refusal(await shop.intent(amount=1)) == (400, "amount_too_small")
    made(await shop.intent())
    last = made(await shop.intent(amount=6000))

    assert refusal(await shop.intent()) == (400, "too_many_tries")
    assert made(await shop.pay(amount=6000))["id"] == last["id"]
    assert len(await attempts(ledger)) == 3


async def test_a_card_tried_too_often_gets_its_decline_and_another_waits(shop, ledger, provider, monkeypatch):
    monkeypatch.setattr(rules, "_PROMPT_FORWARDS", 1)
    now = utc_now()
    ledger.services.log.now = lambda: now

    assert {refusal(await shop.pay("chargeDeclined")) for _ in range(2)} == {(402, "card_declined")}
    assert refusal(await shop.pay()) == (503, "too_many_tries")
    assert statuses(provider, "charge") == {"failed": 1}


@pytest.mark.parametrize("is_answered", [True, False])
async def test_an_updated_intent_still_answers_the_key_that_paid_it_and_no_other(shop, provider, is_answered):
    if not is_answered:
        provider.upset("POST .*/confirm", mishap="error_after")
        provider.upset("GET /v1/payment_intents/.*", times=999, status=500)
    assert (await shop.pay(key="job")).status_code == (200 if is_answered else 503)
    (intent,) = provider.all("payment_intent")
    await shop.call(f"{INTENTS}/{intent['id']}", {"receipt_email": "buyer@example.com"})
    provider.calm()

    assert made(await shop.pay(key="job"))["id"] == intent["id"]
    assert refusal(await shop.pay(key="other")) == (400, "reference_in_use")
    assert provider.times_charged() == {"order-1": 1}


async def test_a_declined_intent_is_updated_and_replaced_while_stripe_refuses_reads(shop, provider):
    assert (await shop.pay("chargeDeclined")).status_code == 402
    (intent,) = provider.all("payment_intent")
    provider.upset("GET /v1/payment_intents/.*", times=999, status=429)

    assert made(await shop.call(f"{INTENTS}/{intent['id']}", {"amount": 5500}))["amount"] == 5500
    assert made(await shop.pay(amount=6000))["amount"] == 6000
    assert statuses(provider) == {"canceled": 1, "succeeded": 1}


async def test_a_key_whose_confirm_never_ran_is_not_shown_an_update_that_another_paid(shop, provider):
    call = {"confirm": "true", "confirmation_token": "ctoken_first"}
    provider.upset("POST .*/confirm", mishap="error_before")
    assert (await shop.intent(call, key="job")).status_code == 503
    (intent,) = provider.all("payment_intent")
    made(await shop.call(f"{INTENTS}/{intent['id']}", {"receipt_email": "other@example.com"}))
    provider.pay(intent["id"], "mastercard")

    assert refusal(await shop.intent(call, key="job")) == (400, "reference_in_use")


async def test_a_browsers_decline_keeps_its_reason_when_an_update_wipes_it(shop, ledger, provider):
    intent = made(await shop.intent())
    provider.pay(intent["id"], "chargeDeclinedInsufficientFunds", webhook=False)

    made(await shop.call(f"{INTENTS}/{intent['id']}", {"description": "Gift"}))

    (charge,) = await attempts(ledger)
    assert charge["failure"]["decline_code"] == "insufficient_funds"
