from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from onceledger import Authorized, Mismatch, NoAnswer, Paid, Pending, Refunded, Refused, RequiresAction, Unpaid

DECLINED, CHALLENGED = "ctoken_chargeDeclined", "ctoken_authenticationRequired"


def after_reading(interruption):
    """Something else happens between the client's read of the order and its first command."""
    waiting = [interruption]

    def meddle(request, send):
        if request.method == "POST" and waiting:
            waiting.pop()()
        return send()

    return meddle


def test_a_paid_order_is_paid_again_by_no_card(pay, attempts):
    first = pay(currency="zar", expires_at=datetime.now(UTC) + timedelta(minutes=5))

    assert isinstance(first, Paid)
    assert pay() == pay("ctoken_visa_2") == pay(DECLINED) == first
    assert attempts() == ["succeeded"]


@pytest.mark.parametrize("other", [{"amount": 99900}, {"amount": 100}, {"currency": "USD"}, {"customer": "c-43"}])
@pytest.mark.parametrize("capture", [True, False])
def test_a_payment_or_hold_on_other_terms_is_a_mismatch_and_is_left_alone(pay, attempts, other, capture):
    pay(capture=capture)

    assert isinstance(pay("ctoken_visa_2", capture=capture, **other), Mismatch)
    assert attempts() == ["succeeded" if capture else "authorized"]


def test_a_hold_that_was_captured_in_part_pays_only_for_that_part(pay, sandbox_ledger, reference):
    held = pay(capture=False)
    assert isinstance(held, Authorized)

    assert sandbox_ledger.capture(held.charge.id, 3000) == sandbox_ledger.capture(held.charge.id, 3000)

    assert isinstance(pay(capture=False), Mismatch)
    assert isinstance(sandbox_ledger.check(reference, 3000, "ZAR", customer="c-42"), Paid)


def test_a_second_card_pays_after_a_decline(pay, attempts):
    assert pay(DECLINED).failure.decline_code == "generic_decline"

    assert isinstance(pay(), Paid)
    assert isinstance(pay(DECLINED), Paid)
    assert attempts() == ["failed", "succeeded"]


@pytest.mark.parametrize("card", [DECLINED, "pm_card_chargeDeclined"])
def test_a_caller_that_runs_again_gets_the_same_decline_until_a_retry_is_due(pay, attempts, card):
    assert pay(card) == pay(card)
    assert attempts() == ["failed"]

    pay(card, retry_after=timedelta(0))
    assert attempts() == ["failed", "failed"]


def test_a_caller_that_runs_again_does_not_undo_a_cancellation(pay, attempts, sandbox_ledger):
    sandbox_ledger.cancel(pay("pm_card_visa", capture=False).charge.id)

    assert isinstance(pay("pm_card_visa", capture=False), Unpaid)
    assert attempts() == ["canceled"]


def test_a_customer_who_comes_back_may_use_the_saved_card_at_once(pay):
    assert pay("pm_card_authenticationRequired").failure.code == "authentication_required"

    assert isinstance(pay("pm_card_authenticationRequired", customer_present=True), RequiresAction)


def test_a_card_that_must_not_be_tried_again_is_a_decline_and_no_error(pay, attempts):
    pay("pm_card_chargeDeclinedStolenCard")

    assert pay("pm_card_chargeDeclinedStolenCard", retry_after=timedelta(0)).failure.code == "do_not_retry"
    assert attempts() == ["failed"]


@pytest.mark.parametrize("description", ["Beans", "Other words"])
def test_two_presses_at_once_try_a_card_once_even_if_one_is_declined_first(pay, attempts, through, description):
    slower = through(after_reading(lambda: pay(DECLINED, description="Beans")))

    assert isinstance(pay(DECLINED, description=description, by=slower), Unpaid)
    assert attempts() == ["failed"]


def test_many_presses_at_once_with_cards_of_their_own_pay_once(pay, attempts):
    with ThreadPoolExecutor(8) as presses:
        outcomes = list(presses.map(pay, (f"ctoken_visa_{number}" for number in range(8))))

    assert {type(outcome) for outcome in outcomes} == {Paid}
    assert attempts() == ["succeeded"]


def test_a_card_that_met_another_under_way_is_used_once_that_is_declined(pay, attempts, through):
    assert isinstance(pay("ctoken_processingDeclined", by=through(lambda _, send: send(), timeout=0)), Pending)

    assert isinstance(pay(), Paid)
    assert attempts() == ["failed", "succeeded"]


def test_the_same_press_gets_the_same_challenge_and_shows_no_secret_in_a_log(pay, attempts):
    first, again = pay(CHALLENGED), pay(CHALLENGED)

    assert again.client_secret == first.client_secret
    assert first.client_secret not in repr(first)
    assert attempts() == ["requires_action"]


@pytest.mark.parametrize("amount", [4999, 99900])
def test_an_abandoned_challenge_is_replaced(pay, attempts, amount):
    pay(CHALLENGED)

    assert pay(amount=amount).charge.amount_captured == amount
    assert attempts() == ["canceled", "succeeded"]


@pytest.mark.parametrize(("amount", "outcome"), [(4999, Paid), (99900, Mismatch)])
def test_a_challenge_that_is_passed_as_it_is_replaced_pays_alone(
    pay, attempts, through, sandbox_ledger, amount, outcome
):
    challenged = pay(CHALLENGED).charge

    def passed_before_the_cancel(request, send):
        if request.url.path.endswith("/cancel"):
            sandbox_ledger.play(challenged.id, "pass_challenge")
        return send()

    assert isinstance(pay(amount=amount, by=through(passed_before_the_cancel)), outcome)
    assert attempts() == ["succeeded"]


def test_a_challenge_is_not_replaced_by_a_stranger_a_billing_job_a_bad_request_or_an_old_press(pay, attempts):
    pay(DECLINED)
    pay(CHALLENGED)

    assert isinstance(pay(customer="c-43"), Mismatch)
    assert isinstance(pay("pm_card_visa"), RequiresAction)
    assert isinstance(pay(DECLINED), RequiresAction)
    with pytest.raises(Refused, match="invalid_request: amount"):
        pay(amount=49.99)
    assert attempts() == ["failed", "requires_action"]


def test_a_voucher_that_can_still_be_paid_keeps_its_order(pay, attempts):
    pay("ctoken_voucher")

    assert isinstance(pay(), RequiresAction)
    assert attempts() == ["requires_action"]


def test_a_refunded_order_is_neither_paid_nor_charged_again(pay, attempts, sandbox_ledger):
    sandbox_ledger.refund(pay().charge.id, 4999, reference="all")

    assert [type(outcome) for outcome in (pay(), pay("ctoken_visa_2"), pay(amount=100))] == [Refunded] * 3
    assert attempts() == ["succeeded"]


def test_an_unknown_outcome_is_no_decline_and_the_next_call_learns_it(pay, attempts, through):
    def answers_lost(request, send):
        response = send()
        if request.method == "POST":
            raise httpx.ReadTimeout("")
        return response

    with pytest.raises(NoAnswer, match="ReadTimeout"):
        pay(by=through(answers_lost, timeout=0.3))

    assert isinstance(pay("ctoken_visa_2"), Paid)
    assert attempts() == ["succeeded"]


@pytest.mark.parametrize(
    "customer", ["zoë+1@example.com", "ann%40example.com", "@ann"], ids=["plain", "encoded", "handle"]
)
def test_a_customer_who_is_known_by_an_address_is_told_from_every_other(pay, attempts, customer):
    for card in (DECLINED, DECLINED, CHALLENGED):
        pay(card, customer=customer)

    assert isinstance(pay(customer="bob@example.com"), Mismatch)
    assert isinstance(pay(customer=customer), Paid)
    assert isinstance(pay(customer="bob@example.com"), Mismatch)
    assert attempts() == ["failed", "canceled", "succeeded"]


def test_a_saved_card_is_tried_again_at_once_under_another_of_the_providers_customers(pay, attempts):
    for provider_customer in (None, "cus_1", "cus_1"):
        pay("pm_card_chargeDeclined", provider_customer=provider_customer)

    assert attempts() == ["failed", "failed"]


def test_a_disputed_order_is_never_charged_again_and_is_paid_once_the_dispute_is_won(pay, attempts, sandbox_ledger):
    charge = sandbox_ledger.play(pay().charge.id, "open_chargeback")
    assert isinstance(pay("ctoken_visa_2"), Refunded)

    sandbox_ledger.play(charge.id, "win_dispute")

    assert isinstance(pay("ctoken_visa_2"), Paid)
    assert attempts() == ["succeeded"]


def test_a_check_with_refresh_learns_of_a_passed_challenge_with_no_webhook(pay, sandbox_ledger, reference):
    headers = {"Authorization": f"Bearer {sandbox_ledger.api_key}", "Idempotency-Key": reference}
    url = f"{sandbox_ledger.url}/v1/sandbox/charges/{pay(CHALLENGED).charge.id}"
    httpx.post(url, json={"happening": "pass_challenge", "webhook": False}, headers=headers, trust_env=False)

    assert isinstance(sandbox_ledger.check(reference, 4999, "ZAR", customer="c-42", refresh=True), Paid)


@pytest.mark.parametrize("reference", [".", "..", "2026/12 #7?ü%20", "a/../b", "/a/", " spaced ", "a\nb", "end\n"])
def test_any_reference_is_its_own_order(pay, reference):
    assert pay().charge.reference == reference
