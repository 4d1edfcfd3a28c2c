import pytest

from tests.support.client import order
from tests.support.steps import agreed_balance, hours_from_now, intent, path, refusal, until_status
from tests.support.waiting import eventually


async def test_a_hold_moves_no_money(ledger, provider):
    hold = await ledger.charge(capture=False)

    assert (hold["status"], hold["amount_captured"]) == ("authorized", 0)
    assert await ledger.balances() == {}
    assert refusal(await ledger.command(path(hold, "refunds"))) == (409, "charge_not_refundable")


async def test_a_capture_whose_answer_is_lost_takes_the_hold_once(ledger, provider):
    hold = await ledger.charge(capture=False)
    provider.upset("POST .*/capture", mishap="answer_lost")

    assert (await ledger.do(path(hold, "capture")))["status"] == "pending"
    charge = await ledger.settled(hold["id"])

    assert (charge["status"], charge["amount_captured"]) == ("succeeded", 4999)
    assert provider.kept() == {"order-1": 4999}
    assert await agreed_balance(ledger, provider) == 4999


async def test_a_hold_captured_in_part_gives_up_the_rest(ledger, provider):
    hold = await ledger.charge(capture=False, amount=6000)
    assert refusal(await ledger.command(path(hold, "capture"), {"amount": 6001})) == (409, "charge_not_capturable")

    await ledger.do(path(hold, "capture"), {"amount": 3500})
    part = await ledger.settled(hold["id"])

    assert (part["status"], part["amount"], part["amount_captured"]) == ("succeeded", 6000, 3500)
    assert refusal(await ledger.command(path(part, "capture"), {"amount": 2500})) == (409, "charge_not_capturable")
    assert refusal(await ledger.command(path(part, "cancel"))) == (409, "charge_not_cancelable")
    assert refusal(await ledger.command(path(part, "refunds"), {"amount": 3501})) == (409, "refund_exceeds_charge")
    assert provider.kept() == {"order-1": 3500}
    assert await agreed_balance(ledger, provider) == 3500


async def test_a_cancelled_hold_keeps_its_reference_until_the_provider_has_released_it(ledger, provider):
    hold = await ledger.charge(capture=False)
    slow_cancel = provider.upset("POST .*/cancel", hold="request")

    assert (await ledger.do(path(hold, "cancel"), {"reason": "Out of stock"}))["status"] == "pending"
    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_in_use")
    assert refusal(await ledger.command(path(hold, "capture"))) == (409, "charge_not_capturable")

    slow_cancel.release.set()
    assert (await until_status(ledger, hold, "canceled"))["cancel_reason"] == "Out of stock"
    assert intent(provider, hold)["status"] == "canceled"
    assert (await ledger.charge())["attempt"] == 2
    assert provider.kept() == {"order-1": 4999}


async def test_a_hold_that_expires_is_cancelled_whether_or_not_we_were_told(ledger, provider, play):
    announced, silent, captured_late = [
        await ledger.charge(f"order-{n}", capture=False, amount=n * 100) for n in (1, 2, 3)
    ]

    announced = await play("expire_hold", announced)
    for hold in (silent, captured_late):
        provider.play("expire_hold", hold["provider_payment_id"], webhook=False)
    await ledger.command(path(captured_late, "capture"))

    for hold in (announced, await until_status(ledger, silent, "canceled"), await ledger.settled(captured_late["id"])):
        assert (hold["status"], hold["cancel_reason"]) == ("canceled", "hold_expired")
    assert provider.kept() == {}
    assert await ledger.balances() == {}


@pytest.mark.parametrize(
    ("under_way", "status", "kept"),
    [("POST /v1/payment_intents", "canceled", {}), ("POST .*/confirm", "succeeded", {"order-1": 4999})],
)
async def test_a_cancel_stops_only_a_charge_that_is_unconfirmed(ledger, provider, under_way, status, kept):
    call = provider.upset(under_way, hold="answer")
    charge = await ledger.do("/v1/charges", order())
    await eventually(lambda: call.met)

    assert (await ledger.command(path(charge, "cancel"))).status_code == 202
    call.release.set()

    assert (await ledger.settled(charge["id"]))["status"] == status
    assert provider.kept() == kept
    assert await agreed_balance(ledger, provider) == sum(kept.values())


@pytest.mark.settings(provider_timeout=1)
async def test_a_confirmation_that_lands_after_the_cancel_takes_nothing(ledger, provider):
    confirm = provider.upset("POST .*/confirm", times=float("inf"), hold="request")
    charge = await ledger.do("/v1/charges", order())
    await eventually(lambda: confirm.met)
    await ledger.do(path(charge, "cancel"))
    charge = await ledger.settled(charge["id"])
    confirm.release.set()
    await eventually(lambda: provider.calls[-1].path.endswith("/confirm"))

    assert (charge["status"], intent(provider, charge)["status"]) == ("canceled", "canceled")
    assert provider.kept() == {}


async def test_an_order_held_up_by_an_outage_is_not_charged_after_it_expires(ledger, provider, skip_hours):
    async def held_up(route, reference, hours):
        outage = provider.upset(route, times=float("inf"), status=503)
        charge = await ledger.do("/v1/charges", order(reference, expires_at=hours_from_now(hours), amount=hours * 100))
        await eventually(lambda: outage.met)
        return charge

    started = await held_up("POST .*/confirm", "started", hours=1)
    never_sent = await held_up("POST /v1/payment_intents", "never-sent", hours=2)
    in_time = await ledger.do("/v1/charges", order("in-time", expires_at=hours_from_now(72)))
    skip_hours(48)
    started = await ledger.settled(started["id"])
    provider.calm()

    for charge in (started, await ledger.settled(never_sent["id"])):
        assert (charge["status"], charge["cancel_reason"]) == ("canceled", "expired")
    assert intent(provider, started)["status"] == "canceled"
    assert (await ledger.settled(in_time["id"]))["status"] == "succeeded"
    assert provider.kept() == {"in-time": 4999}


async def test_a_capture_that_the_provider_refuses_releases_the_hold_before_it_fails(ledger, provider):
    hold = await ledger.charge(capture=False)
    provider.upset("POST .*/capture", status=400)
    await ledger.do(path(hold, "capture"))

    assert (await ledger.settled(hold["id"]))["status"] == "failed"
    assert intent(provider, hold)["status"] == "canceled"
    assert provider.kept() == {}
