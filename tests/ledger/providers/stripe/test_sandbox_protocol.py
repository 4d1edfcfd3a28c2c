"""What old code asks of Stripe and the ledger's own API never does, as the sandbox answers it."""

import pytest

from ledger.providers.stripe.sandbox import happenings, protocol
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.forms import decode_form
from ledger.providers.stripe.transport import Request
from tests.support.memory_objects import MemoryObjectStore
from tests.support.stripe_spec import check_request

INTENT = "amount=500&currency=usd"
PAGE = (
    "mode=payment&line_items[0][price]=price_1500&line_items[0][quantity]=2&payment_intent_data[metadata][order_id]=7"
)


class Account:
    def __init__(self):
        self.now = 1_800_000_000
        self.books = Books(MemoryObjectStore(), lambda: self.now)

    def call(self, route, form=""):
        method, path = route.split()
        request = Request(method, f"/v1/{path}", decode_form(form))
        check_request(request)
        return protocol.serve(self.books, request).reply.body

    def play(self, happening, subject, card=None, amount=None):
        happenings.play(self.books, happening, subject["id"], amount, card and f"pm_card_{card}")
        return self.books.get(subject["object"], subject["id"])

    def session_events(self):
        types = [event["type"] for event in self.books.objects.newest_first("event")][::-1]
        return [name.removeprefix("checkout.session.") for name in types if name.startswith("checkout.")]


@pytest.fixture
def account():
    return Account()


def test_a_form_is_read_to_any_depth_and_numbered_metadata_stays_a_map():
    form = "a[1][b]=2&a[0][b]=1&expand[]=x&expand[]=y&metadata[0]=z&description="

    assert decode_form(form) == {
        "a": [{"b": "1"}, {"b": "2"}],
        "expand": ["x", "y"],
        "metadata": {"0": "z"},
        "description": "",
    }
    with pytest.raises(SandboxError, match="brackets"):
        decode_form("a=1&a[b]=2")


@pytest.mark.parametrize(
    ("more", "steps", "state", "events"),
    [
        ("", ["visa"], "complete paid", ["completed"]),
        ("", ["chargeDeclined"], "open unpaid", []),
        ("", ["chargeDeclined", "visa"], "complete paid", ["completed"]),
        ("", ["chargeDeclined", "expire_session"], "expired unpaid", ["expired"]),
        ("", ["authenticationRequired"], "open unpaid", []),
        ("", ["authenticationRequired", "pass_challenge"], "complete paid", ["completed"]),
        ("", ["bankDebit"], "complete unpaid", ["completed"]),
        ("", ["bankDebit", "finish_processing"], "complete paid", ["completed", "async_payment_succeeded"]),
        ("", ["bankDebitFails", "finish_processing"], "complete unpaid", ["completed", "async_payment_failed"]),
        ("", ["voucher", "pass_challenge"], "complete paid", ["completed", "async_payment_succeeded"]),
        ("&payment_intent_data[capture_method]=manual", ["visa"], "complete unpaid", ["completed"]),
        ("&discounts[0][coupon]=coupon_100", ["visa"], "complete no_payment_required", ["completed"]),
    ],
)
def test_a_session_follows_what_its_customer_does(account, more, steps, state, events):
    session = account.call("POST checkout/sessions", PAGE + more)
    assert (session["payment_intent"], session["amount_subtotal"]) == (None, 3000)

    for step in steps:
        session = account.play(step, session) if "_" in step else account.play("pay_in_browser", session, step)

    assert (f"{session['status']} {session['payment_status']}", account.session_events()) == (state, events)
    made = [(intent["amount"], intent["metadata"]) for intent in account.call("GET payment_intents")["data"]]
    assert made == ([] if "coupon" in more else [(3000, {"order_id": "7"})])


def test_a_session_ends_once_by_being_paid_or_by_expiring(account):
    paid, expired, forgotten = (account.call("POST checkout/sessions", PAGE) for _ in range(3))
    account.play("pay_in_browser", paid)
    account.call(f"POST checkout/sessions/{expired['id']}/expire")
    account.now += 24 * 3600 + 1
    happenings.keep_appointments(account.books)

    for session in (paid, expired, forgotten):
        assert "error" in account.call(f"POST checkout/sessions/{session['id']}/expire")
        with pytest.raises(SandboxError):
            account.play("pay_in_browser", session)
    listed = account.call("GET checkout/sessions", "status=complete&expand[]=data.payment_intent")["data"]
    assert [(session["id"], session["payment_intent"]["amount_received"]) for session in listed] == [(paid["id"], 3000)]


@pytest.mark.parametrize(("verb", "form"), [("confirm", "payment_method=pm_card_visa"), ("cancel", "")])
def test_a_sessions_intent_is_left_to_its_page(account, verb, form):
    session = account.play("pay_in_browser", account.call("POST checkout/sessions", PAGE), "chargeDeclined")

    assert (
        "Checkout" in account.call(f"POST payment_intents/{session['payment_intent']}/{verb}", form)["error"]["message"]
    )


def test_an_intents_amount_changes_only_until_it_is_paid_and_its_metadata_at_any_time(account):
    intent = account.call("POST payment_intents", f"{INTENT}&metadata[a]=1&metadata[b]=2")
    update = f"POST payment_intents/{intent['id']}"
    account.call(update, "amount=700")

    assert account.play("pay_in_browser", intent)["amount_received"] == 700
    assert account.call(update, "amount=900")["error"]["code"] == "payment_intent_unexpected_state"
    assert account.call(update, "metadata[a]=&metadata[c]=3")["metadata"] == {"b": "2", "c": "3"}


def test_a_manually_confirmed_intent_waits_for_the_server_after_its_challenge(account):
    form = f"{INTENT}&confirm=true&confirmation_method=manual&payment_method=pm_card_authenticationRequired"
    intent = account.play("pass_challenge", account.call("POST payment_intents", form))

    assert intent["status"] == "requires_confirmation"
    assert account.call(f"POST payment_intents/{intent['id']}/confirm")["status"] == "succeeded"


@pytest.mark.parametrize("parameter", ["off_session=true", "off_session=recurring", "error_on_requires_action=true"])
def test_a_parameter_that_rules_out_a_challenge_needs_a_confirm_and_declines(account, parameter):
    form = f"{INTENT}&payment_method=pm_card_authenticationRequired&{parameter}"

    assert "confirm=true" in account.call("POST payment_intents", form)["error"]["message"]
    assert account.call("POST payment_intents", f"{form}&confirm=true")["error"]["code"] == "authentication_required"


def test_a_charge_is_refunded_and_lists_its_refunds_under_its_own_path(account):
    charge_id = account.call("POST payment_intents", f"{INTENT}&confirm=true&payment_method=pm_card_visa")[
        "latest_charge"
    ]
    refund = account.call(f"POST charges/{charge_id}/refunds", "amount=200")

    assert account.call(f"GET charges/{charge_id}/refunds")["data"] == [refund]
    charge = account.call(f"GET charges/{charge_id}", "expand[]=refunds")
    assert (charge["amount_refunded"], charge["refunds"]["data"]) == (200, [refund])
