"""Other code's pending debit or hold holds its order, and settles later."""

import pytest

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.service.runner import utc_now
from tests.support.client import order
from tests.support.damage import PRICE, at_provider, bring_in
from tests.support.steps import agreed_balance, path, refusal, webhooks_followed
from tests.support.waiting import eventually


def begun_elsewhere(provider, card="visa", **more):
    terms = {"amount": PRICE, "currency": "zar", "payment_method": f"pm_card_{card}", "confirm": True}
    return at_provider(provider, "/v1/payment_intents", **terms, metadata={"order_id": "order-1"}, **more)


def exported_hold(intent):
    return ExportedCharge(intent["latest_charge"], utc_now(), PRICE, "ZAR", reference="order-1", state="authorized")


async def only_charge(ledger):
    (charge,) = (await ledger.until("/v1/charges", lambda page: page["data"]))["data"]
    return charge


async def adopted(ledger, provider):
    for event in provider.all("event"):
        await ledger.send_webhook(event)
    await webhooks_followed(ledger)
    return await only_charge(ledger)


async def asked_for(ledger):
    return await ledger.command("/v1/charges", order())


@pytest.mark.parametrize(
    ("card", "end", "times"), [("processing", "succeeded", 1), ("processingDeclined", "failed", 0)]
)
async def test_an_adopted_debit_holds_its_order_until_it_ends(ledger, provider, play, card, end, times):
    begun_elsewhere(provider, card)
    theirs = await adopted(ledger, provider)

    assert (theirs["status"], theirs["attempt"]) == ("pending", None)
    assert refusal(await asked_for(ledger)) == (409, "reference_in_use")
    backlog = (await ledger.read("/v1/status"))["backlog"]
    assert (backlog["pending"], backlog["unknown_outcomes"]) == (0, 0)
    assert (await play("finish_processing", theirs))["status"] == end
    assert await agreed_balance(ledger, provider) == PRICE * times
    assert (await asked_for(ledger)).status_code == (409 if times else 202)
    assert (await ledger.read("/v1/reviews"))["data"] == []


async def test_a_failed_debit_that_other_code_tries_again_holds_its_order_again(ledger, provider, play):
    intent = begun_elsewhere(provider, "processingDeclined")
    await play("finish_processing", await adopted(ledger, provider))

    at_provider(provider, f"/v1/payment_intents/{intent['id']}/confirm", payment_method="pm_card_processing")
    theirs = await adopted(ledger, provider)

    assert refusal(await asked_for(ledger)) == (409, "reference_in_use")
    assert (await play("finish_processing", theirs))["status"] == "succeeded"
    assert (await ledger.read("/v1/reviews"))["data"] == []


async def test_a_voucher_that_gave_way_to_a_cards_challenge_frees_its_order(ledger, provider):
    intent = begun_elsewhere(provider, "voucher")
    theirs = await adopted(ledger, provider)
    assert refusal(await asked_for(ledger)) == (409, "reference_in_use")

    provider.pay(intent["id"], "authenticationRequired")
    await ledger.do(path(theirs, "refresh"))

    assert (await ledger.settled(theirs["id"]))["status"] == "failed"
    assert (await asked_for(ledger)).status_code == 202


async def test_an_imported_hold_is_only_read_and_is_booked_once_when_captured_in_part(ledger, provider, play, cli):
    intent = begun_elsewhere(provider, capture_method="manual")
    provider.calls.clear()
    await bring_in(ledger.services, [exported_hold(intent)])
    theirs = await ledger.until(path(await only_charge(ledger)), lambda found: found["provider_payment_id"])

    assert refusal(await asked_for(ledger)) == (409, "reference_in_use")
    assert refusal(await ledger.command(path(theirs, "capture"))) == (409, "charge_not_capturable")
    assert (await play("capture_in_dashboard", theirs, 3000))["amount_captured"] == 3000
    await bring_in(ledger.services, [exported_hold(intent)])
    assert (await only_charge(ledger))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == 3000
    assert {call.method for call in provider.calls} == {"GET"}
    assert (await cli("verify")).code == 0


async def test_an_adopted_hold_is_cancelled_when_asked(ledger, provider):
    begun_elsewhere(provider, capture_method="manual")
    theirs = await adopted(ledger, provider)

    await ledger.do(path(theirs, "cancel"))

    assert (await ledger.settled(theirs["id"]))["status"] == "canceled"
    assert (await ledger.charge())["status"] == "succeeded"
    assert [intent["status"] for intent in provider.all("payment_intent")] == ["canceled", "succeeded"]


async def test_polling_ends_after_a_month_and_asking_for_the_order_reads_it_again(ledger, provider, skip_hours):
    intent = begun_elsewhere(provider, capture_method="manual")
    skip_hours(32 * 24)
    theirs = await adopted(ledger, provider)

    async def no_longer_polled():
        return "WatchEnded" in await ledger.history(theirs["id"])

    await eventually(no_longer_polled)
    assert "payment:order-1" not in await ledger.services.store.subjects_with_work()
    provider.play("expire_hold", intent["id"], webhook=False)
    assert refusal(await asked_for(ledger)) == (409, "reference_in_use")
    await ledger.until(path(theirs), lambda found: found["status"] == "canceled")
    assert (await ledger.charge())["status"] == "succeeded"


@pytest.mark.parametrize(("still_held", "status"), [(True, "canceled"), (False, "succeeded")])
async def test_a_waiting_charge_yields_only_to_a_hold_that_still_stands(ledger, provider, still_held, status):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order())
    intent = begun_elsewhere(provider, capture_method="manual")
    if not still_held:
        provider.play("expire_hold", intent["id"], webhook=False)

    await bring_in(ledger.services, [exported_hold(intent)])
    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["status"] == status
    assert provider.times_charged()["order-1"] == (not still_held)


async def test_another_shops_payment_under_our_order_number_is_no_duplicate_and_no_fault(ledger, provider, cli):
    begun_elsewhere(provider, "mastercard", receipt_email="stranger@example.com")
    await adopted(ledger, provider)

    assert (await ledger.charge(email="ours@example.com"))["status"] == "succeeded"
    assert [group["confidence"] for group in (await ledger.read("/v1/duplicates"))["data"]] == ["possible"]
    assert (await cli("verify")).code == 0
