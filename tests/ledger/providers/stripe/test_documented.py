"""Cases taken from Stripe's documentation."""

import pytest

from api.presenting.timeline import timeline
from ledger.domain.observe.refunds import observe_refunds
from ledger.domain.provider_states import RefundReport
from ledger.payments import commands as payments
from ledger.providers.stripe import params
from ledger.providers.stripe.sandbox import protocol
from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.transport import Request
from tests.ledger.domain.given import CHARGE, LEDGER, NOW, given, paid, refund_sent, then
from tests.support.client import order
from tests.support.memory_objects import MemoryObjectStore

INTENT = {"amount": 500, "currency": "usd"}


@pytest.mark.parametrize(
    "wrong",
    [
        {"amount": 10**12},
        {"statement_descriptor_suffix": "1001"},
        {"statement_descriptor_suffix": "Order \N{CYRILLIC CAPITAL LETTER YA}"},
        {"off_session": True},
        {"confirm": True, "return_url": "https://shop.example/b\N{LATIN SMALL LETTER A WITH DIAERESIS}r"},
        {"metadata": {"note": "n" * 501}},
    ],
)
def test_the_sandbox_refuses_what_stripe_does_and_the_key_stays_unused(wrong):
    books = Books(MemoryObjectStore(), lambda: 1)

    def status(sent):
        return protocol.serve(books, Request("POST", "/v1/payment_intents", sent, "key")).reply.status

    assert (status(INTENT | wrong), status(INTENT)) == (400, 200)


async def test_a_saved_wallet_renews_without_its_customer(ledger):
    renewal = await ledger.charge("renewal", payment_method="pm_card_paypal")
    assert renewal["status"] == "succeeded"


async def test_a_challenge_works_with_any_return_url_or_none(ledger):
    present = {"payment_method": "pm_card_authenticationRequired", "customer_present": True}
    challenged = await ledger.charge("saved", **present, return_url="https://shop.example/bär?a=%20&b=ü")
    action = (await ledger.read(f"/v1/charges/{challenged['id']}/action"))["next_action"]
    assert action["redirect_to_url"]["return_url"] == "https://shop.example/b%C3%A4r?a=%20&b=%C3%BC"
    assert (await ledger.charge("no-way-back", **present))["status"] == "requires_action"


async def test_a_released_hold_is_seen_by_its_charge(ledger, provider):
    hold, stripe = await ledger.charge("hold", capture=False), await ledger.services.provider()
    assert (await stripe.read_payment(None, hold["provider_charge_id"], 30)).state == "authorized"
    provider.play("expire_hold", hold["provider_payment_id"])
    assert not provider.books.get("charge", hold["provider_charge_id"])["refunded"]
    assert (await stripe.read_payment(None, hold["provider_charge_id"], 30)).state == "canceled"


async def test_an_earlier_answer_is_replayed_though_its_terms_are_now_refused(ledger, monkeypatch):
    old = order("old", statement_descriptor_suffix="1001")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(payments, "require_sendable", lambda _: None)
        first = await ledger.command("/v1/charges", old, key="old")
    again = await ledger.command("/v1/charges", old, key="old")
    assert (again.status_code, again.text) == (202, first.text)


async def test_terms_that_stripe_refuses_are_refused_at_once(ledger):
    for field, value in (
        ("statement_descriptor_suffix", "#1001"),
        ("statement_descriptor_suffix", "Order 注文"),
        ("return_url", "https://münchen.example/done"),
    ):
        refused = await ledger.command("/v1/charges", order(**{field: value}))
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, field)
    assert (await ledger.charge(statement_descriptor_suffix="Café 12"))["status"] == "succeeded"


async def test_a_create_that_the_first_release_left_in_doubt_is_paid_once(ledger, provider, monkeypatch):
    create, tries = params.create, []

    def first_as_it_was(charge, ledger_id):
        tries.append(request := create(charge, ledger_id))
        was = {"automatic_payment_methods": {"enabled": True, "allow_redirects": "never"}}
        return request._replace(params=request.params | was) if len(tries) == 1 else request

    monkeypatch.setattr(params, "create", first_as_it_was)
    provider.upset("POST /v1/payment_intents", mishap="answer_lost")
    charge = await ledger.charge()

    first, second = [call for call in provider.calls if call.path == "/v1/payment_intents" and call.key][:2]
    assert first.key == second.key and first.params != second.params
    assert (charge["status"], charge["attempt"], provider.times_charged()) == ("succeeded", 1, {"order-1": 1})


async def test_why_a_refund_waits_is_shown_until_it_ends(ledger, provider):
    charge = await ledger.charge(payment_method="pm_card_pendingRefund")
    refund = await ledger.do(f"/v1/charges/{charge['id']}/refunds")
    waiting = await ledger.until(f"/v1/refunds/{refund['id']}", lambda found: found["provider_refund_id"])
    told = [sentence.note for *_, sentence in timeline(await ledger.services.store.read_stream("payment:order-1"))]

    assert waiting["pending_reason"] == "insufficient_funds"
    assert "balance at Stripe is too low" in told[-1]

    provider.play("settle_refund", charge["provider_payment_id"], webhook=False)
    assert (await ledger.settled(refund["id"]))["pending_reason"] is None


def test_a_reason_that_keeps_changing_is_not_recorded_for_ever():
    payment = given(*paid(), *refund_sent(500))
    versions = []
    for reason in ["processing", "processing", *["insufficient_funds", "processing"] * 20]:
        report = RefundReport("pending", "re_1", 500, "USD", pending_reason=reason)
        payment = then(payment, observe_refunds(payment, CHARGE, [report], LEDGER, NOW))
        versions.append(payment.version)

    assert versions[0] == versions[1] < versions[2]
    assert versions[-1] == versions[10]
