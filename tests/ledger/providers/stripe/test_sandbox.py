"""A ledger with no Stripe key, which gets its provider's time and webhooks by itself."""

import asyncio

import pytest

from ledger.providers.stripe.sandbox.cards import CARDS
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.steps import path, refusal
from tests.support.waiting import eventually

SANDBOX = {"stripe_api_key": None, "stripe_api_base": None, "stripe_webhook_secret": None}
sandbox = pytest.mark.settings(**SANDBOX, provider_timeout=2, alarm_repeats=0, alarm_duplicates=0)

HOLD = {"capture": False}
PRESENT = {"customer_present": True}
REFUND = "refund"

# The card, the charge's other fields, then each step with how the charge must come to look.
STORIES = [
    ("visa", {}, "succeeded", [(REFUND, "succeeded succeeded"), ("fail_refund", "succeeded failed")]),
    ("visa", {}, "succeeded", [("refund_in_dashboard", "succeeded succeeded")]),
    ("visa", {}, "succeeded", [("open_chargeback", "succeeded needs_response"), ("win_dispute", "succeeded won")]),
    ("visa", {}, "succeeded", [("open_inquiry", "succeeded warning_needs_response")]),
    ("visa", HOLD, "authorized", [("expire_hold", "canceled hold_expired")]),
    ("visa", HOLD, "authorized", [("cancel_in_dashboard", "canceled canceled_at_provider")]),
    ("visa", HOLD, "authorized", [("capture_in_dashboard", "succeeded")]),
    ("visa_chargeDeclined", {}, "failed generic_decline", [("succeed_late", "succeeded")]),
    ("chargeDeclinedInsufficientFunds", {}, "failed insufficient_funds", []),
    ("chargeDeclinedExpiredCard", {}, "failed expired_card", []),
    ("chargeDeclinedLostCard", {}, "failed lost_card", []),
    ("chargeDeclinedStolenCard", {}, "failed stolen_card", []),
    ("authenticationRequired", {}, "failed authentication_required", []),
    ("authenticationRequired", PRESENT, "requires_action", [("pass_challenge", "succeeded")]),
    ("threeDSecure2Required", PRESENT, "requires_action", [("fail_challenge", "failed")]),
    ("authenticationRequiredOnSetup", PRESENT, "requires_action", []),
    ("authenticationRequiredOnSetup", {}, "succeeded", []),
    ("voucher", PRESENT, "requires_action", [("pass_challenge", "succeeded")]),
    ("paypal", {}, "succeeded", []),
    ("paypal", PRESENT, "failed", []),
    ("paypal", PRESENT | {"return_url": "https://shop.example"}, "requires_action", [("pass_challenge", "succeeded")]),
    ("processing", {}, "succeeded", []),
    ("processingDeclined", {}, "failed generic_decline", []),
    ("bankDebit", {}, "succeeded", []),
    ("bankDebitFails", {}, "failed", []),
    ("bankDebitReturned", {}, "failed", []),
    ("holdExpires", HOLD, "canceled hold_expired", []),
    ("createDispute", {}, "succeeded needs_response", [("lose_dispute", "succeeded lost")]),
    (
        "createDisputeInquiry",
        {},
        "succeeded warning_needs_response",
        [("escalate_inquiry", "succeeded needs_response")],
    ),
    ("slow", {}, "succeeded", []),
    ("answerLost", {}, "succeeded", []),
    ("stored500", {}, "succeeded", []),
    ("stored500AfterCharging", {}, "succeeded", []),
    ("refundFail", {}, "succeeded", [(REFUND, "succeeded failed")]),
    ("refundFailLater", {}, "succeeded", [(REFUND, "succeeded failed")]),
    ("pendingRefund", {}, "succeeded", [(REFUND, "succeeded succeeded")]),
    ("refundAnswerLost", {}, "succeeded", [(REFUND, "succeeded succeeded")]),
    (
        "refundStored500",
        {},
        "succeeded",
        [(REFUND, "succeeded needs_review"), ("make_lost_refund", "succeeded succeeded")],
    ),
]


def summary(charge):
    parts = [part["status"] for part in (*charge["refunds"], *charge["disputes"])]
    words = (charge["status"], charge["cancel_reason"], (charge["failure"] or {}).get("decline_code"), *parts)
    return " ".join(filter(None, words))


def playing(charge):
    return f"/v1/sandbox/charges/{charge['id']}"


def test_every_card_has_a_story():
    assert {card.removeprefix("visa_") for card, *_ in STORIES} == {"visa", *CARDS}


@sandbox
async def test_each_card_and_happening_plays_out_and_the_books_agree(ledger):
    async def tell(number, card, fields, first, steps):
        charge = await ledger.do("/v1/charges", order(f"order-{number}", payment_method=f"pm_card_{card}", **fields))
        await ledger.until(path(charge), lambda found: summary(found) == first)
        for step, then in steps:
            await (
                ledger.do(path(charge, "refunds"))
                if step == REFUND
                else ledger.do(playing(charge), {"happening": step})
            )
            await ledger.until(path(charge), lambda found, then=then: summary(found) == then)
        return card, await ledger.history(charge["id"])

    histories = dict(await asyncio.gather(*(tell(number, *story) for number, story in enumerate(STORIES))))

    for card in ("slow", "answerLost", "stored500", "stored500AfterCharging", "refundAnswerLost"):
        assert "ProviderCallUnanswered" in histories[card], card
    books = ledger.services.sandbox.books
    paid = [charge["payment_intent"] for charge in books.objects.newest_first("charge") if charge["captured"]]
    assert len(paid) == len(set(paid)) == sum("succeeded" in str(story[2:]) for story in STORIES)

    async def agree():
        theirs = sum(entry["amount"] for entry in books.objects.newest_first("balance_transaction"))
        return (await ledger.balances())["provider:stripe"] == theirs

    await eventually(agree)


@sandbox
async def test_a_happening_plays_once_for_its_key_can_lose_its_webhook_and_outlives_a_restart(settings):
    quietly = {"happening": "refund_in_dashboard", "amount": 1000, "webhook": False}
    async with running_ledger(settings) as ledger:
        charge = await ledger.charge()
        twins = await asyncio.gather(*(ledger.command(playing(charge), quietly, key="press-1") for _ in range(5)))

    async with running_ledger(settings) as ledger:
        assert {twin.status_code for twin in twins} == {202}
        assert (await ledger.read(path(charge)))["refunds"] == []
        await ledger.do(path(charge, "refresh"))
        refreshed = await ledger.until(path(charge), lambda found: found["refunds"])
        assert [refund["amount"] for refund in refreshed["refunds"]] == [1000]


@sandbox
async def test_a_happening_that_does_not_fit_the_charge_is_refused(ledger):
    charge = await ledger.charge()

    for impossible in ("pass_challenge", "finish_processing", "settle_refund", "win_dispute", "succeed_late"):
        assert refusal(await ledger.command(playing(charge), {"happening": impossible})) == (409, "sandbox_refused")


async def test_a_ledger_with_a_stripe_key_has_no_sandbox(ledger, provider):
    charge = await ledger.charge()

    assert refusal(await ledger.command(playing(charge), {"happening": "refund_in_dashboard"})) == (404, "not_found")
    assert provider.kept() == {"order-1": 4999}
