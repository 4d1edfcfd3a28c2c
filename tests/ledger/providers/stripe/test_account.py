"""A ledger keeps to one account at the provider, and within that account's rate limit."""

import asyncio
import time

import pytest
from structlog.testing import capture_logs

from api.settings import Settings
from api.wiring import open_services
from ledger.providers.stripe import account
from ledger.store.schema import UnusableDatabase
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.waiting import eventually

ACCOUNT = "GET /v1/account"


async def start(settings):
    async with open_services(Settings(_env_file=None, **settings), serving=True, create=True) as services:
        await services.provider()


async def test_serve_refuses_another_accounts_key(settings, provider, cli):
    await start(settings)
    provider.books.account_id = "acct_other"

    refused = await cli("serve", "--port", "0")

    assert refused.code == 2
    assert "belongs to acct_sandbox, and ONCELEDGER_STRIPE_API_KEY is for acct_other" in refused.err
    provider.books.account_id = "acct_sandbox"
    await start(settings)


async def test_with_the_provider_away_it_starts_and_checks_before_its_first_call(settings, provider):
    await start(settings)
    provider.books.account_id = "acct_other"
    provider.upset(ACCOUNT, times=float("inf"), status=503)

    async with running_ledger(settings) as ledger:
        charge = await ledger.do("/v1/charges", order())
        provider.calm()
        await ledger.until(f"/v1/charges/{charge['id']}/events", lambda page: "acct_other" in str(page))
    assert provider.calls == []

    provider.books.account_id = "acct_sandbox"
    async with running_ledger(settings) as ledger:
        assert (await ledger.settled(charge["id"]))["status"] == "succeeded"


@pytest.mark.parametrize("status", [403, 404])
async def test_an_account_that_cannot_be_read_is_a_warning(settings, provider, monkeypatch, status):
    provider.upset(ACCOUNT, times=float("inf"), status=status)
    monkeypatch.setattr(account, "logger", account.structlog.get_logger())

    with capture_logs() as logs:
        async with running_ledger(settings) as ledger:
            assert (await ledger.charge())["status"] == "succeeded"

    assert [log["status"] for log in logs if log["event"] == "provider_account_unreadable"] == [status]


async def test_a_restricted_key_is_known_by_the_account_that_its_refusal_names(settings, provider):
    await start(settings)
    provider.upset(ACCOUNT, status=403, message="The key may not do this on account 'acct_other'.")

    with pytest.raises(UnusableDatabase, match="is for acct_other"):
        await start(settings)


async def test_a_live_ledger_that_has_charged_takes_only_an_account_that_holds_its_payments(settings, provider):
    provider.api_key = "sk_live_for_the_stand_in"
    live = settings | {"stripe_api_key": provider.api_key, "admin_key": None}
    provider.upset(ACCOUNT, status=404)
    async with running_ledger(live) as ledger:
        _, secret = await ledger.services.keys.create("test", "shop", "app")
        ledger.headers["Authorization"] = f"Bearer {secret}"
        await ledger.charge()

    provider.upset("GET /v1/payment_intents/.*", status=404)
    with pytest.raises(UnusableDatabase, match="lacks this ledger's pi_"):
        await start(live)
    await start(live)


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ({}, 0),
        ({"stripe_api_key": "sk_test_1"}, 23),
        ({"stripe_api_key": "sk_live_1"}, 95),
        ({"stripe_api_key": "sk_live_1", "stripe_rate_limit": 0}, 0),
        ({"stripe_api_key": "sk_live_1", "stripe_rate_limit": 0, "stripe_account_rate_limit": 400}, 400),
    ],
)
def test_the_accounts_limit_lies_under_stripes(given, limit):
    assert Settings(_env_file=None, stripe_api_base=given and "http://127.0.0.1:1", **given).rate_limits[1] == limit


@pytest.mark.settings(stripe_rate_limit=1000, stripe_account_rate_limit=20)
async def test_all_calls_together_keep_to_the_accounts_limit(ledger, provider):
    began = time.monotonic()
    await asyncio.gather(*(ledger.do("/v1/charges", order(f"order-{n}", amount=100 + n)) for n in range(15)))

    def all_charged():
        # An upper bound on speed, which a slow machine can only help.
        assert len(provider.calls) <= 2 + 20 * (time.monotonic() - began)
        return len(provider.times_charged()) == 15

    await eventually(all_charged)
