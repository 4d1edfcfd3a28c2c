"""Real instances racing, killed and frozen. The provider's books say whether anyone was hurt."""

import asyncio
import math
import signal

import psutil
import pytest

from tests.support.client import order
from tests.support.postgres import sql
from tests.support.servers import cut_power
from tests.support.shop import Shop
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(provider_timeout=1.5)

CREATE, CONFIRM, REFUND = "POST /v1/payment_intents", "POST .*/confirm", "POST /v1/refunds"


async def all_met(faults):
    await eventually(lambda: all(fault.met >= fault.times for fault in faults))


async def test_two_instances_migrate_at_once_and_then_agree_on_every_race(postgres, serve, provider):
    with postgres.database(migrated=False) as url:
        instances = await asyncio.gather(*(serve(database_url=url) for _ in range(2)))
        assert sql(url, "SELECT count(*) FROM events WHERE type = 'LedgerOpened'") == [(1,)]
        shop = Shop(provider, *(instance.client for instance in instances))

        for number in range(6):
            await asyncio.gather(*(shop.buy(number, press, door) for press in (1, 1, 2, 3) for door in (0, 1)))
        await shop.check()
        for number in range(6):
            accepted = await asyncio.gather(*(shop.ask_refund(number, 4000, press, press % 2) for press in range(8)))
            assert sum(accepted) == 2

        await shop.check()


async def test_a_kill_at_any_step_neither_loses_nor_repeats_a_payment(serve, provider):
    instance = await serve()
    shop = Shop(provider, instance.client)
    await shop.buy_all(range(6))
    await shop.check()
    steps = (CREATE, CONFIRM, REFUND)
    faults = [provider.upset(step, times=2, hold=part) for step in steps for part in ("request", "answer")]
    await asyncio.gather(shop.buy_all(range(6, 20)), shop.refund_all(range(6)))
    await all_met(faults)

    await instance.kill()
    provider.calm()
    trading = asyncio.create_task(shop.keep_trading(stop := asyncio.Event()))
    await instance.start()
    await shop.sold_more(10)
    await instance.kill()
    await instance.start()
    stop.set()
    await trading

    await shop.check()


async def test_nothing_acknowledged_is_lost_when_service_database_and_broker_die_together(
    embedded, broker, serve, provider
):
    instance = await serve(database_url=None, data_dir=embedded.data_dir, broker_url=broker.url)
    shop = Shop(provider, instance.client)
    provider.latency_seconds = 0.05
    trading = asyncio.create_task(shop.keep_trading(stop := asyncio.Event(), lanes=8))
    await shop.sold_more(20)

    instance.signal(signal.SIGSTOP)
    cut_power(embedded)
    await broker.kill()
    await instance.kill()
    await broker.start()
    await instance.start()
    await shop.sold_more(8)
    stop.set()
    await trading

    await shop.check()


async def test_money_that_moved_unheard_is_not_moved_again_once_the_provider_forgets_its_keys(serve, provider):
    instance = await serve()
    shop = Shop(provider, instance.client)
    await shop.buy_all(range(5))
    await shop.check()
    for step in (CONFIRM, REFUND):
        provider.upset(step, times=math.inf, hold="answer")
    await asyncio.gather(shop.buy_all(range(5, 9)), shop.refund_all(range(5)))
    await eventually(lambda: (len(provider.times_charged()), len(provider.all("refund"))) == (9, 5))

    await instance.kill()
    provider.calm()
    provider.forget_keys()
    await instance.start()

    await shop.check()


async def test_a_frozen_instance_delays_nobody_for_long_and_wakes_harmlessly(serve, provider):
    sleeper = await serve()
    shop = Shop(provider, sleeper.client)
    await shop.buy_all(range(4))
    await shop.check()
    faults = [
        provider.upset(CREATE, times=3, hold="answer"),
        provider.upset(CONFIRM, times=3, hold="request"),
        provider.upset(CONFIRM, times=3, hold="answer"),
        # It wakes to a list that shows no refund yet.
        provider.upset("GET /v1/refunds", times=4, hold="answer"),
    ]
    await asyncio.gather(shop.buy_all(range(4, 16)), shop.refund_all(range(4)))
    await all_met(faults)
    sleeper.signal(signal.SIGSTOP)

    shop.doors = [(other := await serve()).client]
    await shop.check()
    provider.forget_keys()
    provider.calm()
    sleeper.signal(signal.SIGCONT)
    shop.doors = [sleeper.client]
    await shop.buy_all(range(9), press=2)
    assert await sleeper.stop() == 0

    shop.doors = [other.client]
    await shop.check()


@pytest.mark.settings(provider_timeout=60)
async def test_dead_roles_come_back_and_sigterm_finishes_the_calls_in_flight(serve, provider, database_url):
    instance = await serve()
    for role in psutil.Process(instance.process.pid).children():
        role.kill()
    confirm = provider.upset(CONFIRM, hold="answer")
    accepted = await Shop(provider, instance.client).insist("/v1/charges", order(), "press-1")
    long_poll = asyncio.create_task(instance.client.read(accepted.headers["Location"], wait=30))
    await all_met([confirm])
    await instance.client.read("/v1/balances")

    instance.process.terminate()
    assert (await long_poll)["status"] == "pending"
    assert instance.process.returncode is None
    confirm.release.set()

    assert await instance.process.wait() == 0
    assert sql(database_url, "SELECT count(*) FROM events WHERE type = 'ChargeSucceeded'") == [(1,)]
    assert provider.times_charged() == {"order-1": 1}
