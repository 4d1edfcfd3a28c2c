"""What no customer waits for must leave payments their turn."""

import asyncio
from datetime import timedelta

from sqlalchemy import select, update

from ledger.providers.background import in_background, payments_first
from ledger.store.inbox import KEPT_FOR, prune_webhooks, waiting_webhooks
from ledger.store.tables import provider_notices
from tests.support.in_process import running_ledger
from tests.support.running import reconciled
from tests.support.steps import webhooks_followed
from tests.support.waiting import eventually


async def test_a_payments_call_finds_one_background_call_ahead_of_it_however_many_wait():
    booked, due = [], asyncio.Event()

    async def wait_turn(endpoint):
        booked.append(endpoint)
        await due.wait()

    wait = payments_first(wait_turn)
    with in_background():
        background = asyncio.gather(*(wait("list") for _ in range(100)))
    payments = asyncio.gather(wait("create"), wait("confirm"))
    await asyncio.sleep(0)
    due.set()
    await asyncio.gather(background, payments)

    assert booked == ["list", "create", "confirm", *["list"] * 99]


async def test_reconciling_many_refunds_of_one_charge_lists_them_once_and_not_once_each(ledger, provider, dashboard):
    charge = await ledger.charge()
    for _ in range(30):
        dashboard.post("refunds", payment_intent=charge["provider_payment_id"], amount=1)
    start = ledger.services.log.now() + timedelta(days=1)
    for refund in provider.all("refund"):  # so that the period holds them and not their charge
        provider.books.objects.put(refund | {"created": int(start.timestamp()) + 60})
    provider.calls.clear()

    await reconciled(ledger, start=start, end=start + timedelta(hours=1), adopt=True)

    assert (await ledger.read(f"/v1/charges/{charge['id']}"))["amount_refunded"] == 30
    assert sum(call.path == "/v1/refunds" for call in provider.calls) <= 3


async def test_news_of_our_charge_is_recorded_while_other_codes_waits_and_status_counts_that(
    ledger, provider, dashboard
):
    ours = await ledger.charge()
    await ledger.take_webhooks(provider)
    await webhooks_followed(ledger)
    for _ in range(20):
        dashboard.charge()
    stuck = provider.upset("GET /v1/payment_intents/.*", times=1000, hold="request")
    await ledger.take_webhooks(provider)
    await eventually(lambda: stuck.met)
    dashboard.post("refunds", payment_intent=ours["provider_payment_id"], amount=500)

    await ledger.take_webhooks(provider)

    await ledger.until(f"/v1/charges/{ours['id']}", lambda charge: charge["amount_refunded"] == 500)
    assert stuck.met <= 16
    assert (await ledger.read("/v1/status"))["webhooks"]["others"] == 20
    provider.calm()
    await webhooks_followed(ledger)
    assert len((await ledger.read("/v1/charges", limit=100))["data"]) == 21


async def test_old_webhooks_are_pruned_unless_they_still_wait(settings, provider, dashboard):
    async with running_ledger(settings, roles=()) as ledger:
        database = ledger.services.database
        await ledger.send_webhook({"id": "evt_1", "type": "customer.created", "data": {"object": {"id": "cus_1"}}})
        dashboard.charge()
        await ledger.take_webhooks(provider)
        waiting, kept = await waiting_webhooks(database), await database.run(select(provider_notices))
        await prune_webhooks(database)
        assert len(await database.run(select(provider_notices))) == len(kept) > waiting.others > 0

        await database.run(update(provider_notices).values(received_at=provider_notices.c.received_at - KEPT_FOR))
        await prune_webhooks(database)

        assert len(await database.run(select(provider_notices))) == waiting.others
