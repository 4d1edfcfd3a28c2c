"""The provider and the database misbehave around a service that stays up."""

import asyncio
import math
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from sqlalchemy import text

from ledger.store.database import Database, DatabaseUnavailable
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.refused import refused
from tests.support.shop import Shop
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(provider_timeout=1)

CREATE, CONFIRM, REFUND = "POST /v1/payment_intents", "POST .*/confirm", "POST /v1/refunds"


async def trade(shop):
    await shop.buy_all(range(12))
    await shop.check()
    await shop.refund_all(range(12))
    await shop.check()
    assert all(fault.met for fault in shop.provider.faults)


async def test_a_call_that_lands_after_we_gave_up_and_tried_again_moves_nothing(ledger, provider):
    shop = Shop(provider, ledger)
    late = [provider.upset(step, times=3, hold="request") for step in (CREATE, CONFIRM, REFUND)]
    for step in (CONFIRM, REFUND):
        provider.upset(step, times=3, mishap="slow")
    await trade(shop)

    served = len(provider.calls)
    provider.calm()
    await eventually(lambda: len(provider.calls) >= served + sum(fault.met for fault in late))
    await shop.check()


async def test_lost_answers_and_refusals_on_every_kind_of_call_only_delay(ledger, provider):
    for step in (CREATE, CONFIRM, REFUND, "GET /v1/payment_intents/.*", "GET /v1/refunds"):
        for status in (429, 502):
            provider.upset(step, status=status)
    for step in (CREATE, CONFIRM, REFUND, "POST .*/cancel"):
        provider.upset(step, times=3, mishap="answer_lost")

    await trade(Shop(provider, ledger))


async def test_a_key_stuck_on_a_500_strands_no_charge_and_repeats_no_refund(ledger, provider):
    for step in (CREATE, CONFIRM):
        provider.upset(step, times=3, mishap="error_before")
    for step in (CREATE, CONFIRM, REFUND):
        provider.upset(step, times=3, mishap="error_after")
    await trade(shop := Shop(provider, ledger))

    provider.upset(REFUND, mishap="error_before")
    traceless = await ledger.refund(shop.charge_ids[0], amount=1)
    assert traceless["status"] == "needs_review"
    await shop.check()


async def test_orders_that_a_restored_database_forgot_are_not_charged_again(settings, postgres, provider):
    shop, name = Shop(provider, None), urlsplit(settings["database_url"]).path[1:]

    async def session(numbers, press):
        async with running_ledger(settings) as shop.doors[0]:
            await shop.buy_all(numbers, press)
            await shop.doors[0].until("/v1/processing", lambda processing: not processing["hold"])
            await shop.doors[0].do("/v1/processing/resume")
            await shop.check()

    await session(range(3), press=1)
    postgres.execute(f"CREATE DATABASE {name}_backup TEMPLATE {name}")
    await session(range(3, 9), press=1)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.execute(f"ALTER DATABASE {name}_backup RENAME TO {name}")

    await session(range(3, 9), press=2)


@contextmanager
def outage(postgres, url, begin, end):
    name = urlsplit(url).path[1:]
    postgres.execute(f"ALTER DATABASE {name} {begin}")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'")
    try:
        yield
    finally:
        postgres.execute(f"ALTER DATABASE {name} {end}")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(("ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true"), id="away"),
        pytest.param(("SET default_transaction_read_only = on", "RESET ALL"), id="read-only"),
    ],
)
async def test_without_its_database_the_service_refuses_charges_nothing_and_resumes(
    ledger, provider, postgres, database_url, change
):
    shop = Shop(provider, ledger)
    created = provider.upset(CREATE, times=math.inf, hold="answer")
    await shop.buy_all(range(3))
    await eventually(lambda: created.met >= 3)

    with outage(postgres, database_url, *change):
        provider.calm()
        # More than there are connections, so that new ones are tried as well as the broken.
        for _ in range(15):
            response = await ledger.command("/v1/charges", order("refused"), key="buy-3-1")
            assert (refused(response), response.headers["Retry-After"]) == ((503, "database_unavailable"), "1")
            await asyncio.sleep(0.05)
        assert refused(await ledger.get("/readyz")) == (503, "database_unavailable")
        assert (await ledger.get("/healthz")).status_code == 200
        assert provider.times_charged() == {}

    await shop.buy(3)
    await shop.check()
    assert (await ledger.get("/readyz")).status_code == 200


async def test_a_database_that_hangs_counts_as_away(database_url):
    database = Database(database_url)
    with pytest.raises(DatabaseUnavailable):
        await database.run(text("SELECT pg_sleep(600)"), timeout_seconds=0.1)

    assert await database.run(text("SELECT 1")) == [(1,)]
    await database.close()
