from datetime import datetime, timedelta

import pytest

from tests.support.client import order
from tests.support.steps import agreed_balance, intent, path, refusal, until_status
from tests.support.waiting import eventually

CHALLENGED = "ctoken_authenticationRequired"


async def test_a_challenge_waits_an_hour_and_holds_its_reference(ledger, provider):
    charge = await ledger.charge(payment_method=CHALLENGED)

    assert charge["status"] == "requires_action"
    lasts = datetime.fromisoformat(charge["expires_at"]) - datetime.fromisoformat(charge["created_at"])
    assert lasts == timedelta(hours=1)
    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_in_use")


async def test_the_client_secret_is_given_only_during_the_challenge_and_never_logged(ledger, provider, play):
    charge = await ledger.charge(payment_method=CHALLENGED)
    action = await ledger.read(path(charge, "action"))

    await play("pass_challenge", charge)

    assert action["client_secret"] == intent(provider, charge)["client_secret"]
    assert refusal(await ledger.get(path(charge, "action"))) == (409, "no_action_required")
    assert action["client_secret"] not in (await ledger.get("/v1/events")).text


async def test_a_refresh_is_pending_until_the_provider_has_been_read(ledger, provider):
    charge = await ledger.charge(payment_method=CHALLENGED)
    slow_read = provider.upset("GET /v1/payment_intents/.*", times=float("inf"), hold="request")
    provider.play("pass_challenge", charge["provider_payment_id"], webhook=False)

    assert (await ledger.do(path(charge, "refresh")))["status"] == "pending"
    slow_read.release.set()
    assert (await ledger.settled(charge["id"]))["status"] == "succeeded"


async def test_a_card_saved_at_a_checkout_renews_without_its_customer(ledger, provider, play):
    checkout = {
        "payment_method": "ctoken_authenticationRequiredOnSetup",
        "provider_customer": "cus_1",
        "save_payment_method": True,
        "return_url": "https://shop.example/done",
    }
    first = await play("pass_challenge", await ledger.charge("december", **checkout))

    assert (first["status"], first["payment_method"]) == ("succeeded", "pm_card_authenticationRequiredOnSetup")
    assert (await ledger.command("/v1/charges", order("december", **checkout))).status_code == 200

    renewal = await ledger.charge("january", payment_method=first["payment_method"], provider_customer="cus_1")

    assert renewal["status"] == "succeeded"
    present, absent = (call.params for call in provider.calls if call.path.endswith("/confirm"))
    assert (present["confirmation_token"], present["return_url"]) == (
        checkout["payment_method"],
        checkout["return_url"],
    )
    assert ("off_session" in present, absent["off_session"]) == (False, "true")
    assert intent(provider, first)["setup_future_usage"] == "off_session"
    assert provider.times_charged() == {"december": 1, "january": 1}
    assert await agreed_balance(ledger, provider) == 2 * 4999


async def test_a_failed_challenge_is_cancelled_at_the_provider_before_its_reference_is_free(ledger, provider, play):
    charge = await ledger.charge(payment_method=CHALLENGED)
    slow_cancel = provider.upset("POST .*/cancel", hold="request")

    assert (await play("fail_challenge", charge))["status"] == "pending"
    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_in_use")

    slow_cancel.release.set()
    charge = await ledger.settled(charge["id"])
    assert (charge["status"], charge["failure"]["code"]) == ("failed", "payment_intent_authentication_failure")
    assert intent(provider, charge)["status"] == "canceled"
    assert (await ledger.charge())["attempt"] == 2
    assert provider.kept() == {"order-1": 4999}


async def test_an_abandoned_challenge_is_cancelled_at_the_provider_after_its_hour(ledger, provider, skip_hours):
    charge = await ledger.charge(payment_method=CHALLENGED)
    assert charge["status"] == "requires_action"

    skip_hours(1)

    assert (await until_status(ledger, charge, "canceled"))["cancel_reason"] == "expired"
    assert intent(provider, charge)["status"] == "canceled"


async def test_a_challenge_passed_just_as_it_is_cancelled_is_a_success(ledger, provider):
    charge = await ledger.charge(payment_method=CHALLENGED)
    slow_cancel = provider.upset("POST .*/cancel", hold="request")
    await ledger.do(path(charge, "cancel"))
    await eventually(lambda: slow_cancel.met)
    provider.play("pass_challenge", charge["provider_payment_id"], webhook=False)
    slow_cancel.release.set()

    assert (await ledger.settled(charge["id"]))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == 4999


async def test_a_processing_payment_keeps_its_reference_despite_a_cancel_and_is_polled_to_its_end(ledger, provider):
    async def processing(reference, card):
        charge = await ledger.do("/v1/charges", order(reference, payment_method=card, customer=reference))
        await ledger.until(path(charge, "events"), lambda page: page["data"][-1]["type"] == "ChargeProcessing")
        return await ledger.read(path(charge))

    paid, declined = (
        await processing("paid", "pm_card_processing"),
        await processing("no", "pm_card_processingDeclined"),
    )
    await ledger.do(path(paid, "cancel"))

    assert (paid["status"], declined["status"]) == ("pending", "pending")
    assert refusal(await ledger.command("/v1/charges", order("paid"))) == (409, "reference_in_use")

    for charge in (paid, declined):
        provider.play("finish_processing", charge["provider_payment_id"], webhook=False)
    assert (await ledger.settled(paid["id"]))["status"] == "succeeded"
    assert (await ledger.settled(declined["id"]))["failure"]["decline_code"] == "generic_decline"
    assert intent(provider, declined)["status"] == "canceled"
    assert provider.kept() == {"paid": 4999}


async def test_a_card_that_the_bank_advises_against_is_not_tried_again(ledger, provider):
    card = "pm_card_visa_chargeDeclinedStolenCard"
    stolen = await ledger.charge(payment_method=card)

    assert (stolen["failure"]["advice_code"], stolen["card"]["last4"]) == ("do_not_try_again", "4242")
    assert refusal(await ledger.command("/v1/charges", order(payment_method=card))) == (409, "do_not_retry")
    assert len(provider.all("charge")) == 1
    assert (await ledger.charge())["status"] == "succeeded"
    assert provider.kept() == {"order-1": 4999}


async def test_a_card_that_needs_its_absent_customer_fails(ledger, provider):
    charge = await ledger.charge(payment_method="pm_card_authenticationRequired")

    assert (charge["failure"]["code"], len(provider.all("charge"))) == ("authentication_required", 1)
    assert provider.kept() == {}


@pytest.mark.settings(alarm_repeats=0)
async def test_a_card_declined_ten_times_in_a_day_is_not_tried_again(ledger, provider):
    card = "pm_card_chargeDeclinedInsufficientFunds"
    tries = [await ledger.charge(payment_method=card) for _ in range(10)]

    assert [(charge["attempt"], charge["status"]) for charge in tries] == [(n, "failed") for n in range(1, 11)]
    assert refusal(await ledger.command("/v1/charges", order(payment_method=card))) == (409, "do_not_retry")
    assert (len(provider.all("charge")), provider.kept()) == (10, {})
