from datetime import datetime, timedelta

import pytest

from tests.support.client import order
from tests.support.steps import agreed_balance, intent, path, refusal, until_status
from tests.support.waiting import eventually

CHALLENGED = "ctoken_authenticationRequired"


async def test_a_checkout_passes_a_challenge_saves_the_card_and_renews_next_month(ledger, provider):
    checkout = {
        "payment_method": "ctoken_authenticationRequiredOnSetup",
        "provider_customer": "cus_1",
        "save_payment_method": True,
        "return_url": "https://shop.example/done",
    }
    first = await ledger.charge("december", **checkout)
    action = await ledger.read(path(first, "action"))

    assert first["status"] == "requires_action"
    lasts = datetime.fromisoformat(first["expires_at"]) - datetime.fromisoformat(first["created_at"])
    assert lasts == timedelta(hours=1)
    assert action["client_secret"] == intent(provider, first)["client_secret"]
    assert refusal(await ledger.command("/v1/charges", order("december"))) == (409, "reference_in_use")

    slow_look = provider.upset("GET /v1/payment_intents/.*", times=float("inf"), hold="request")
    provider.play("pass_challenge", first["provider_payment_id"], webhook=False)
    assert (await ledger.do(path(first, "refresh")))["status"] == "pending"
    slow_look.release.set()
    first = await ledger.settled(first["id"])

    assert (first["status"], first["payment_method"]) == ("succeeded", "pm_card_authenticationRequiredOnSetup")
    assert (await ledger.command("/v1/charges", order("december", **checkout))).status_code == 200
    assert refusal(await ledger.get(path(first, "action"))) == (409, "no_action_required")
    assert action["client_secret"] not in (await ledger.get("/v1/events")).text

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


async def test_a_failed_or_abandoned_challenge_is_killed_at_the_provider_before_its_reference_is_free(
    ledger, provider, play, skip_hours
):
    abandoned = await ledger.charge("abandoned", payment_method=CHALLENGED)
    failed = await ledger.charge("failed", payment_method=CHALLENGED, amount=100)
    slow_cancel = provider.upset(f"POST .*/{failed['provider_payment_id']}/cancel", hold="request")

    assert (await play("fail_challenge", failed))["status"] == "pending"
    assert refusal(await ledger.command("/v1/charges", order("failed"))) == (409, "reference_in_use")
    assert (await ledger.read(path(abandoned)))["status"] == "requires_action"

    slow_cancel.release.set()
    skip_hours(1)
    failed, abandoned = await ledger.settled(failed["id"]), await until_status(ledger, abandoned, "canceled")
    assert (failed["status"], failed["failure"]["code"]) == ("failed", "payment_intent_authentication_failure")
    assert abandoned["cancel_reason"] == "expired"
    assert {found["status"] for found in provider.all("payment_intent")} == {"canceled"}
    assert (await ledger.charge("failed"))["attempt"] == 2
    assert provider.kept() == {"failed": 4999}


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


@pytest.mark.settings(alarm_repeats=0)
async def test_a_renewal_loop_is_stopped_by_the_banks_advice_or_by_ten_declines_in_a_day(ledger, provider):
    stolen = await ledger.charge("stolen", payment_method="pm_card_visa_chargeDeclinedStolenCard")
    needs_customer = await ledger.charge("absent", payment_method="pm_card_authenticationRequired")
    broke = [await ledger.charge("broke", payment_method="pm_card_chargeDeclinedInsufficientFunds") for _ in range(10)]

    assert (stolen["failure"]["advice_code"], stolen["card"]["last4"]) == ("do_not_try_again", "4242")
    assert needs_customer["failure"]["code"] == "authentication_required"
    assert [(charge["attempt"], charge["status"]) for charge in broke] == [(n, "failed") for n in range(1, 11)]
    for last in (stolen, broke[-1]):
        again = order(last["reference"], payment_method=last["payment_method"])
        assert refusal(await ledger.command("/v1/charges", again)) == (409, "do_not_retry")
    assert len(provider.all("charge")) == 12
    assert (await ledger.charge("stolen"))["status"] == "succeeded"
    assert provider.kept() == {"stolen": 4999}
