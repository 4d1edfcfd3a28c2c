import asyncio
from datetime import datetime, timedelta

from tests.support.client import order
from tests.support.postgres import everything_in
from tests.support.refused import refused
from tests.support.waiting import eventually


async def test_all_but_the_address_reaches_the_provider_and_the_address_stays_out_of_the_log(
    ledger, provider, database_url
):
    extras = {"description": "Two mugs", "statement_descriptor_suffix": "MUGS", "metadata": {"basket": "a&b=c"}}
    body = order(currency="zar", provider_customer="cus_1", email="thandi@example.com", **extras)
    accepted = await ledger.command("/v1/charges", body)
    charge = await ledger.read(accepted.headers["Location"], wait=30)

    (intent,) = provider.all("payment_intent")
    assert accepted.json()["status"] == "pending"
    assert charge == charge | {
        "reference": "order-1",
        "attempt": 1,
        "version": 3,
        "status": "succeeded",
        "amount": 4999,
        "amount_captured": 4999,
        "amount_reversed": 0,
        "amount_refunded": 0,
        "currency": "ZAR",
        "customer": "c-42",
        "card": {"brand": "visa", "last4": "4242"},
        "metadata": {"basket": "a&b=c"},
        "failure": None,
        "refunds": [],
        "disputes": [],
        "provider": "stripe",
        "provider_payment_id": intent["id"],
        "provider_charge_id": intent["latest_charge"],
    }
    assert datetime.fromisoformat(charge["created_at"]).utcoffset() == timedelta(0)
    assert await ledger.history(charge["id"]) == ["ChargeRequested", "ChargeStarted", "ChargeSucceeded"]

    sent = provider.calls[0].params
    assert (sent["customer"], sent["description"], sent["statement_descriptor_suffix"]) == ("cus_1", "Two mugs", "MUGS")
    assert (sent["metadata"]["basket"], sent["metadata"]["onceledger_reference"]) == ("a&b=c", "order-1")
    permanent = everything_in(database_url, but=["payers"])
    assert "thandi" not in repr((provider.calls, permanent))
    assert (await ledger.read("/v1/customers/c-42"))["email"] == "thandi@example.com"


async def test_a_decline_frees_the_reference_only_once_the_provider_has_cancelled(ledger, provider):
    cancel = provider.upset("POST .*/cancel", hold="request")
    first = await ledger.do("/v1/charges", order(payment_method="pm_card_chargeDeclined"))
    await eventually(lambda: cancel.met)
    assert refused(await ledger.command("/v1/charges", order(), key="other-card")) == (409, "reference_in_use")

    cancel.release.set()
    failed = await ledger.settled(first["id"])
    second = await ledger.settled((await ledger.do("/v1/charges", order(), key="other-card"))["id"])

    assert (failed["status"], failed["failure"]["decline_code"]) == ("failed", "generic_decline")
    assert (second["status"], second["attempt"]) == ("succeeded", 2)
    assert [intent["status"] for intent in provider.all("payment_intent")] == ["canceled", "succeeded"]


async def test_refunds_come_off_the_books_and_a_failed_one_does_not(ledger, provider, subtests):
    charge = await ledger.charge()
    refunds, body = f"/v1/charges/{charge['id']}/refunds", {"amount": 1000, "reference": "return-1", "note": "Chipped"}
    first = await ledger.command(refunds, body | {"if_version": charge["version"]})
    part = await ledger.read(first.headers["Location"], wait=30)
    again = await ledger.command(refunds, body)
    rest = await ledger.refund(charge["id"], reason="requested_by_customer")

    assert (first.status_code, again.status_code, again.json()) == (202, 200, part)
    assert (part["status"], part["note"], rest["amount"]) == ("succeeded", "Chipped", 3999)
    charge = await ledger.read(f"/v1/charges/{charge['id']}")
    assert (charge["status"], charge["amount_refunded"], charge["refunds"]) == ("succeeded", 4999, [part, rest])

    closed = await ledger.charge("closed-account", payment_method="pm_card_refundFail", amount=700)
    tries = [await ledger.refund(closed["id"], reference="return-2") for _ in range(2)]
    with subtests.test("a failed refund frees its reference"):
        assert [refund["status"] for refund in tries] == ["failed", "failed"]
        assert tries[0]["id"] != tries[1]["id"]

    assert provider.kept() == {"order-1": 0, "closed-account": 700}
    assert await ledger.balances() == {"provider:stripe": 700, "sales": -5699, "refunds": 4999}
    assert (await ledger.read("/v1/customers/c-42"))["balances"] == [
        {"currency": "ZAR", "charged": 5699, "refunded": 4999, "taken_back": 0, "net": 700}
    ]


async def test_the_provider_is_sent_its_own_units_and_the_books_keep_isos(ledger, provider):
    in_stripes_units = {"JPY": 10_000, "KWD": 10_000, "ISK": 1_000_000, "MGA": 100}
    for currency in in_stripes_units:
        charge = await ledger.charge(currency, amount=20_000, currency=currency)
        await ledger.refund(charge["id"], amount=10_000)
        assert await ledger.balances(currency) == {"provider:stripe": 10_000, "sales": -20_000, "refunds": 10_000}

    assert provider.kept() == in_stripes_units
    fraction = await ledger.command(f"/v1/charges/{charge['id']}/refunds", {"amount": 150})
    assert refused(fraction) == (400, "amount_not_supported")


async def test_lists_show_what_was_just_answered_in_pages_newest_first(ledger):
    async def references(**query):
        return [charge["reference"] for charge in (await ledger.read("/v1/charges", **query))["data"]]

    charges = [await ledger.charge(f"order-{n}", customer=f"c-{n % 2}", amount=100 + n % 3) for n in range(4)]
    await ledger.charge("order-4", payment_method="pm_card_chargeDeclined")
    first = await ledger.read("/v1/charges", limit=3)
    await ledger.charge("order-5", customer="c-0", amount=100)
    second = await ledger.read("/v1/charges", limit=3, cursor=first["next_cursor"])

    assert [charge["reference"] for charge in first["data"]] == ["order-4", "order-3", "order-2"]
    assert (second["data"], second["next_cursor"]) == (charges[1::-1], None)
    assert await references(customer="c-1") == ["order-3", "order-1"]
    assert await references(status="failed") == await references(reference="order-4") == ["order-4"]
    span = {"from": charges[1]["created_at"], "to": charges[3]["created_at"]}
    assert await references(**span) == ["order-2", "order-1"]
    (group,) = (await ledger.read("/v1/duplicates"))["data"]
    # Both customers paid with one card, which makes them one payer.
    assert (group["confidence"], group["excess"], group["keep"]) == ("possible", 200, charges[0])


async def test_a_follower_of_the_log_is_woken_by_news_and_told_if_the_log_is_another(ledger):
    start = await ledger.read("/v1/events", limit=1000)
    place = {"after": start["position"], "after_hash": start["data"][-1]["hash"]}
    assert (await ledger.read("/v1/events", wait=0.05, **place))["data"] == []

    following = asyncio.create_task(ledger.read("/v1/events", wait=30, limit=1, **place))
    await ledger.do("/v1/charges", order(), key="press-1")
    (event,) = (await following)["data"]

    assert event == event | {
        "position": start["position"] + 1,
        "version": 1,
        "type": "ChargeRequested",
        "schema": 1,
        "actor": "admin",
        "idempotency_key": "press-1",
    }
    for after in (1, 10_000):
        assert refused(await ledger.get("/v1/events", params=place | {"after": after})) == (409, "log_diverged")
