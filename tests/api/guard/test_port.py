from datetime import timedelta

import pytest

from api.settings import BadSetting, load_settings
from ledger.service.runner import utc_now
from ledger.store.database import DatabaseUnavailable
from tests.api.guard.old_code import INTENTS, made, old_code, refusal
from tests.support.postgres import everything_in

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(ledger):
    async with old_code(ledger) as client:
        yield client


def take_database_away(ledger, monkeypatch):
    def refuse(*_):
        raise DatabaseUnavailable("away")

    monkeypatch.setattr(ledger.services.database, "connect", refuse)


async def test_a_guard_key_opens_the_guard_and_nothing_else(ledger, provider):
    _, secret = await ledger.services.keys.create("operator-1", "shop", "guard")
    _, other = await ledger.services.keys.create("operator-1", "backend", "app")

    assert secret.startswith("rk_test_olk")
    assert (await ledger.get("/v1/charges", headers={"Authorization": f"Bearer {secret}"})).status_code == 403
    for key, status in ((secret, 200), (other, 403), (provider.api_key, 401)):
        async with old_code(ledger, key) as shop:
            assert (await shop.get(INTENTS)).status_code == status
            assert (await shop.get(INTENTS, auth=(key, ""))).status_code == status


async def test_an_idempotency_key_outlives_the_guard_key_that_sent_it(ledger, provider, monkeypatch):
    keys, later = ledger.services.keys, utc_now() + timedelta(hours=2)
    _, old = await keys.create("operator-1", "old", "guard", expires_at=later - timedelta(hours=1))
    _, new = await keys.create("operator-1", "new", "guard")
    async with old_code(ledger, old) as shop, old_code(ledger, new) as successor:
        refund = made(await shop.give_back(paid := made(await shop.pay()), key="job"))
        monkeypatch.setattr("ledger.access.keys.utc_now", lambda: later)

        assert refusal(await shop.give_back(paid, key="job")) == (401, "unauthenticated")
        assert made(await successor.give_back(paid, key="job"))["id"] == refund["id"]


async def test_what_is_refused_never_reaches_stripe(shop, provider):
    twice = await shop.post(f"{INTENTS}?amount=1", data={"amount": 4999, "currency": "usd"})
    answers = {
        "reference_required": await shop.pay(order="undefined"),
        "card_number_refused": await shop.pay(more={"payment_method_data[card][number]": "4242424242424242"}),
        "recovery_refused": await shop.page(more={"after_expiration[recovery][enabled]": "true"}),
        "invalid_request": twice,
        "forbidden": await shop.call("/v1/payouts", {"amount": 1}, **{"Stripe-Account": "acct_other"}),
        "resource_missing": await shop.give_back({"id": "../payouts"}),
        "other_host": await shop.call("/v1/files"),
        "url_invalid": await shop.call("/v1/payment%5Fintents"),
        "body_too_large": await shop.call("/v1/customers", {"name": "a" * 2**20}),
    }

    assert [refusal(answer)[1] for answer in answers.values()] == list(answers)
    assert [call for call in provider.calls if call.method == "POST" or "payouts" in call.path] == []


async def test_naming_the_ledgers_own_account_does_not_go_round_the_guard(shop, provider):
    own = made(await shop.get("/v1/account"))["id"]
    unnamed = {"amount": 4999, "currency": "usd"}

    assert refusal(await shop.call(INTENTS, unnamed, **{"Stripe-Account": own})) == (400, "reference_required")
    assert refusal(await shop.call(INTENTS, unnamed, **{"Stripe-Account": "acct_other"})) == (403, "account_invalid")


async def test_a_pause_holds_all_that_moves_money_and_nothing_else(shop, ledger, provider):
    paid = made(await shop.pay())
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "A drill"})

    held = [
        await shop.pay(order="order-2"),
        await shop.page(),
        await shop.give_back(paid),
        await shop.call("/v1/charges"),
    ]

    assert set(map(refusal, held)) == {(503, "paused")}
    made(await shop.call("/v1/customers"))
    assert provider.kept() == {"order-1": 4999}


@pytest.mark.parametrize(
    "charged",
    [
        pytest.param(0, marks=pytest.mark.settings(guard="enforce")),
        pytest.param(1, marks=pytest.mark.settings(guard="watch")),
    ],
)
async def test_with_the_database_away_reads_pass_and_only_watch_lets_money_move(ledger, provider, monkeypatch, charged):
    _, secret = await ledger.services.keys.create("operator-1", "shop", "guard")
    async with old_code(ledger, secret) as shop:
        made(await shop.get(INTENTS))
        with monkeypatch.context() as patches:
            take_database_away(ledger, patches)
            assert (await shop.pay()).status_code == (200 if charged else 503)
            made(await shop.get(INTENTS))

    assert len(provider.all("payment_intent")) == charged


async def test_no_table_but_that_of_payers_holds_anything_of_a_buyer(shop, ledger, database_url):
    buyer = {"receipt_email": "ann@example.com", "shipping[name]": "Ann Buyer", "shipping[address][line1]": "1 Long St"}
    secret = made(await shop.pay(more=buyer, key="ann@example.com"))["client_secret"]
    await shop.pay(more=buyer, amount=1000)
    await ledger.until("/v1/references/order-1", lambda found: found["attempts"][0]["card"])

    stored = everything_in(database_url, but=["payers"])

    assert "order-1" in stored
    assert [value for value in (*buyer.values(), secret) if value.lower() in stored] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GUARD", "on"),
        ("GUARD_IGNORE", "description, amount"),
        ("GUARD_ALLOW", "payout"),
        ("GUARD_STRIPE_KEY", "sk_live_a"),
    ],
)
def test_a_bad_setting_stops_the_start(monkeypatch, name, value):
    monkeypatch.setenv(f"ONCELEDGER_{name}", value)

    with pytest.raises(BadSetting, match=name):
        load_settings()
