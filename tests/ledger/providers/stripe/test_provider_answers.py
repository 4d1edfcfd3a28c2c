"""Answers that no provider should give, and the limit that every provider has."""

import pytest

from tests.support.client import order


@pytest.fixture
def tamper(provider, monkeypatch):
    """`tamper(path_ending, **fields)` changes the answers to such calls from then on."""
    honest, changes = provider.serve, {}

    def serve(request):
        served = honest(request)
        fields = changes.get(request.path.rpartition("/")[2], {}) if request.method == "POST" else {}
        return served._replace(reply=served.reply._replace(body=served.reply.body | fields))

    def change(ending, **fields):
        changes.clear()
        changes[ending] = fields

    monkeypatch.setattr(provider, "serve", serve)
    return change


async def reviews_of(ledger, charge):
    return [review["kind"] for review in (await ledger.read("/v1/reviews"))["data"] if review["charge"] == charge["id"]]


async def test_text_that_cannot_be_stored_does_not_hide_the_verdict(ledger, provider, tamper):
    tamper("confirm", latest_charge={"id": "ch_\0", "payment_method_details": {"card": {"brand": "vi\0sa"}}})
    paid = await ledger.charge("paid")
    tamper("confirm", error={"type": "card_error", "code": "card\0declined", "message": "No\0."})
    declined = await ledger.charge("declined", payment_method="pm_card_chargeDeclined")

    assert (paid["status"], paid["card"]["brand"]) == ("succeeded", "vi\N{REPLACEMENT CHARACTER}sa")
    assert (declined["status"], provider.kept()) == ("failed", {"paid": 4999})


async def test_another_amount_or_currency_is_recorded_as_it_came_and_reviewed(ledger, provider, tamper):
    tamper("confirm", amount_received=5000)
    more = await ledger.charge("more")
    tamper("confirm", currency="usd")
    dollars = await ledger.charge("dollars")

    assert (more["amount_captured"], await reviews_of(ledger, more)) == (5000, ["amount_mismatch"])
    assert await reviews_of(ledger, dollars) == ["amount_mismatch"]
    assert await ledger.balances("USD") == {"provider:stripe": 4999, "sales": -4999}
    assert provider.kept() == {"more": 4999, "dollars": 4999}


async def test_a_status_that_is_not_known_is_read_again_until_it_is(ledger, provider, tamper):
    tamper("confirm", status="under\0water")
    charge = await ledger.do("/v1/charges", order())
    await ledger.until(f"/v1/charges/{charge['id']}", lambda charge: charge["status"] == "succeeded")
    tamper("refunds", status="under\0water")
    await ledger.do(f"/v1/charges/{charge['id']}/refunds", {"amount": 999})
    await ledger.until(f"/v1/charges/{charge['id']}", lambda charge: charge["amount_refunded"] == 999)

    assert "ReviewOpened" in await ledger.history(charge["id"])
    assert provider.kept() == {"order-1": 4000}


async def test_an_answer_that_cannot_be_read_fails_no_charge(ledger, provider, tamper):
    tamper("confirm", amount="a lot")

    assert ((await ledger.charge())["status"], provider.kept()) == ("succeeded", {"order-1": 4999})


async def test_a_payment_made_out_for_another_amount_is_never_confirmed(ledger, provider, tamper):
    tamper("payment_intents", amount=499_900)
    charge = await ledger.charge()

    assert charge["status"] == "needs_review"
    assert [call.path for call in provider.calls if call.method == "POST"] == ["/v1/payment_intents"]


async def test_a_refused_key_or_rate_limit_fails_no_charge(ledger, provider):
    for status in (401, 429):
        provider.upset("POST .*/confirm", status=status)

    assert (await ledger.charge())["status"] == "succeeded"
    assert provider.times_charged() == {"order-1": 1}
