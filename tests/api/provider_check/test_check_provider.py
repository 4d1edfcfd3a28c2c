"""`check-provider` passes on a provider that behaves, and says what is wrong with one that does not."""

import asyncio

import pytest

from api.provider_check.report import run_checks
from api.settings import Settings
from api.wiring import open_services
from ledger.providers import lists
from ledger.providers.stripe import lists as stripe_lists
from ledger.providers.stripe.sandbox import intents
from ledger.providers.stripe.transport import Reply, Request

ALWAYS = float("inf")


def lacking(permission):
    message = f"The key 'rk_test_**abcd' lacks a permission. Having the 'rak_{permission}' permission would allow this."
    return {"times": ALWAYS, "status": 403, "message": message}


@pytest.fixture
def check(settings, provider, monkeypatch):
    """The results by name. The provider's time passes quickly."""
    monkeypatch.setattr(intents, "LATER_SECONDS", 0.1)
    for module in (lists, stripe_lists):
        monkeypatch.setattr(module, "RETRY_SECONDS", ())

    async def let_time_pass():
        while True:
            await provider.tick(lambda _: asyncio.sleep(0))
            await asyncio.sleep(0.1)

    async def run(patience_seconds=60):
        clock = asyncio.create_task(let_time_pass())
        try:
            async with open_services(Settings(_env_file=None, **settings), create=True) as services:
                return {result.name: result async for result in run_checks(services, patience_seconds)}
        finally:
            clock.cancel()

    return run


def others(results):
    return {name: result.status for name, result in results.items() if result.status != "pass"}


def twist(provider, monkeypatch, change):
    honest = provider.serve
    monkeypatch.setattr(provider, "serve", lambda request: honest(change(request)))


async def test_with_no_key_it_checks_the_sandbox_and_leaves_the_users_ledger_alone(cli, tmp_path):
    done = await cli("check-provider", stripe_api_key="", stripe_api_base="", database_url="")

    assert done.code == 0, done.out + done.err
    assert "Checking the sandbox" in done.out and "10 passed, 0 failed, 0 skipped" in done.out
    assert not (tmp_path / "data").exists()


async def test_a_live_key_is_refused_before_any_call(cli, provider):
    done = await cli("check-provider", stripe_api_key="sk_live_1", admin_key="")

    assert (done.code, provider.calls) == (2, [])
    assert "only a test key" in done.err


async def test_a_key_that_is_not_accepted_fails_at_once_in_the_providers_words(cli):
    done = await cli("check-provider", stripe_api_key="sk_test_wrong")

    assert done.code == 1
    assert "The provider said: The API key is wrong." in done.out and "0 passed, 1 failed, 9 skipped" in done.out


async def test_it_passes_on_a_busy_account_whose_balance_entries_come_late(check, provider, monkeypatch):
    theirs = {"amount": 700, "currency": "usd", "payment_method": "pm_card_visa", "confirm": True}
    provider.serve(Request("POST", "/v1/payment_intents", theirs))
    provider.upset("POST .*/confirm", status=429)
    honest, asked = provider.serve, []

    def late_entries(request):
        served = honest(request)
        if request.path == "/v1/balance_transactions" and not asked:
            asked.append(request)
            return served._replace(reply=Reply(200, served.reply.body | {"data": []}))
        return served

    monkeypatch.setattr(provider, "serve", late_entries)
    results = await check()

    assert others(results) == {}
    assert results["Reconciliation"].detail.startswith("18 ")
    assert results["A decline, then a second card"].provider_message == "The card was declined."
    assert results["Two refunds"].request_id.startswith("req_")
    assert sorted(provider.kept().values()) == [700, 25_000, 30_000, 40_000, 50_000, 50_000]


async def test_each_permission_that_the_key_lacks_is_named(check, provider):
    provider.upset("GET /v1/account", **lacking("accounts_kyc_basic_read"))
    provider.upset("POST /v1/refunds", **lacking("charge_write"))
    provider.upset("GET /v1/balance_transactions", **lacking("balance_transaction_source_read"))

    results = await check()

    assert {name: (results[name].status, results[name].missing_permissions) for name in others(results)} == {
        "The account": ("skipped", ["accounts_kyc_basic_read"]),
        "Two refunds": ("fail", ["charge_write"]),
        "A dropped answer": ("fail", ["charge_write"]),
        "Reconciliation": ("fail", ["balance_transaction_source_read"]),
    }
    assert "Having the 'rak_balance_transaction_source_read'" in results["Reconciliation"].detail
    assert "abcd" not in str(results)


async def test_a_provider_that_ignores_keys_amounts_and_cards_fails_those_checks(check, provider, monkeypatch):
    def careless(request):
        sent = {name: value for name, value in request.params.items() if name != "amount_to_capture"}
        if "payment_method" in sent:
            sent["payment_method"] = "pm_card_visa"
        if request.path == "/v1/refunds" and request.method == "POST":
            sent["amount"] = int(sent["amount"]) + 1
        return request._replace(params=sent, key=None)

    twist(provider, monkeypatch, careless)
    results = await check(patience_seconds=1)

    assert [name for name, result in results.items() if result.status == "pass"] == [
        "The account",
        "A charge",
        "Reconciliation",  # the ledger recorded what the provider really did
    ]
    assert "idempotency key" in results["The same order again"].detail
    assert results["A dispute"].detail == "No chargeback came within 1 seconds."


async def test_a_provider_whose_lists_disagree_with_its_answers_fails_the_reconciliation(check, provider, monkeypatch):
    def forgetful(request):
        if request.path == "/v1/payment_intents" and request.method == "GET":
            intent = provider.all("payment_intent")[0]
            provider.books.change(intent, amount_received=1)
        return request

    twist(provider, monkeypatch, forgetful)

    assert others(await check()) == {"Reconciliation": "fail"}
