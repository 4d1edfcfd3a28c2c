import asyncio

import pytest

from ledger.service.cache import wait_out_caches
from tests.api.guard.old_code import attempts, made, old_code, refusal, statuses
from tests.support.in_process import running_ledger
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(ledger):
    async with old_code(ledger) as client:
        yield client


async def order_becomes(ledger, provider, state):
    async def look():
        await ledger.take_webhooks(provider)
        return (found := await ledger.read("/v1/references/order-1"))["state"] == state and found

    return await eventually(look)


async def test_an_order_has_one_payable_page_and_its_amount_comes_from_the_payment(shop, ledger, provider):
    first, again, bigger = [made(await shop.page(amount)) for amount in (4999, 4999, 6000)]
    assert first["id"] == again["id"] != bigger["id"]
    assert statuses(provider, "checkout.session") == {"expired": 1, "open": 1}

    provider.pay(bigger["id"], "chargeDeclined")
    await ledger.take_webhooks(provider)
    provider.pay(bigger["id"], amount=5400)
    await order_becomes(ledger, provider, "paid")

    assert [(c["status"], c["amount"]) for c in await attempts(ledger)] == [("canceled", 4999), ("succeeded", 5400)]
    assert made(await shop.page(6000))["id"] == bigger["id"]
    assert refusal(await shop.page()) == refusal(await shop.pay()) == (400, "reference_in_use")
    assert (await ledger.read("/v1/processing"))["pauses"] == []


@pytest.mark.settings(guard="enforce", adopt=False)
async def test_a_dispute_that_is_heard_of_before_its_pages_payment_is_recorded(shop, ledger, provider):
    page = provider.pay(made(await shop.page())["id"], webhook=False)
    provider.play("open_inquiry", page["payment_intent"])

    await ledger.send_webhook(provider.all("event")[-1])

    order = await ledger.until("/v1/references/order-1", lambda found: found["attempts"][0]["disputes"])
    assert order["state"] == "paid"


async def test_a_pages_payment_that_no_webhook_told_of_is_reconciled_and_is_no_forgotten_work(settings, provider, cli):
    async with running_ledger(settings, roles=("projector",)) as ledger, old_code(ledger) as shop:
        provider.pay(made(await shop.page())["id"], webhook=False)
        provider.pay(made(await shop.page(more={"metadata[order_id]": "order-2"}))["id"], "chargeDeclined")

        assert (await cli("reconcile", "--adopt")).code == 0

        assert (await ledger.balances("USD"))["sales"]
        assert [charge["status"] for charge in await attempts(ledger)] == ["succeeded"]
        assert [charge["status"] for charge in await attempts(ledger, "order-2")] == ["pending"]
        assert await ledger.services.store.holds.read() is None
        assert (await ledger.read("/v1/processing"))["pauses"] == []
        assert (await cli("verify")).code == 0


async def test_a_complete_page_holds_its_order_until_its_debit_fails(shop, ledger, provider):
    provider.pay(made(await shop.page())["id"], "bankDebitFails")

    assert refusal(await shop.page(6000)) == (400, "reference_in_use")
    await order_becomes(ledger, provider, "unpaid")
    assert made(await shop.page(6000))["status"] == "open"


async def test_a_page_that_is_paid_as_it_is_being_replaced_counts_as_paid_and_keeps_no_mark(shop, provider):
    first = made(await shop.page())
    provider.pay(first["id"], "chargeDeclined", webhook=False)
    expire = provider.upset("POST .*/expire", hold="request")
    second = asyncio.ensure_future(shop.page(6000))
    await eventually(lambda: expire.met)
    provider.pay(first["id"], webhook=False)
    expire.release.set()

    assert refusal(await second) == (400, "reference_in_use")
    (page,), (intent,) = provider.all("checkout.session"), provider.all("payment_intent")
    assert "onceledger_replaced" not in page["metadata"] | intent["metadata"]


async def test_a_page_with_nothing_to_pay_books_nothing(shop, ledger, provider):
    provider.pay(made(await shop.page(more={"discounts[0][coupon]": "coupon_100"}))["id"])

    found = await order_becomes(ledger, provider, "unpaid")

    assert found["attempts"][0]["cancel_reason"] == "no_payment_required"
    assert not any((await ledger.balances("USD")).values())


async def test_cancelling_its_charge_expires_the_page(shop, ledger, provider):
    made(await shop.page())
    (charge,) = await attempts(ledger)

    await ledger.do(f"/v1/charges/{charge['id']}/cancel")

    assert (await ledger.settled(charge["id"]))["status"] == "canceled"
    assert statuses(provider, "checkout.session") == {"expired": 1}


async def test_what_a_restore_forgot_is_found_so_that_no_stale_tab_can_pay_twice(settings, provider, postgres):
    async with running_ledger(settings):
        pass
    with postgres.database(copy_of=settings["database_url"]) as backup:
        async with running_ledger(settings) as ledger, old_code(ledger) as shop:
            made(await shop.page())
            made(await shop.intent(order="order-2"))

        async with running_ledger(settings | {"database_url": backup}) as ledger, old_code(ledger) as shop:
            assert refusal(await shop.page()) == (503, "paused")
            await ledger.services.catch_up()
            await ledger.do("/v1/processing/resume")
            await wait_out_caches()
            made(await shop.page())
            made(await shop.intent(order="order-2"))

    assert statuses(provider, "checkout.session") == {"expired": 1, "open": 1}
    assert statuses(provider) == {"canceled": 1, "requires_payment_method": 1}
