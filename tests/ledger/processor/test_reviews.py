from tests.support.client import order
from tests.support.processes import typed_as
from tests.support.steps import agreed_balance, intent, path, refusal, told, until_status


async def open_reviews(ledger):
    return (await ledger.read("/v1/reviews"))["data"]


def resolving(review):
    return f"/v1/reviews/{review['id']}/resolve"


async def untraced_refund(ledger, provider, charge):
    provider.upset("POST /v1/refunds", mishap="error_before")
    refund = await ledger.refund(charge["id"], amount=3000)
    (review,) = await open_reviews(ledger)
    assert (refund["status"], review["kind"], review["refund"]) == ("needs_review", "refund_untraced", refund["id"])
    return review


async def test_a_refund_that_met_a_500_waits_for_a_person_until_the_provider_shows_it(ledger, provider, play):
    charge = await ledger.charge()
    review = await untraced_refund(ledger, provider, charge)

    assert review["choices"] == ["mark_failed"]
    assert refusal(await ledger.command(path(charge, "refunds"), {"amount": 2000})) == (409, "refund_exceeds_charge")
    assert refusal(await ledger.command(resolving(review), {"choice": "send", "reason": "Try"}))[0] == 400

    assert [refund["status"] for refund in (await play("make_lost_refund", charge))["refunds"]] == ["succeeded"]
    assert await open_reviews(ledger) == []
    too_late = await ledger.command(resolving(review), {"choice": "mark_failed", "reason": "None found"})
    assert refusal(too_late) == (409, "review_closed")
    assert [call.path for call in provider.calls if call.method == "POST"].count("/v1/refunds") == 1
    assert await agreed_balance(ledger, provider) == 1999


async def test_a_decision_is_logged_with_who_and_why(ledger, provider, cli):
    charge = await ledger.charge()
    review = await untraced_refund(ledger, provider, charge)
    listed = await cli("reviews")
    decision = ("--choice", "mark_failed", "--reason", "Stripe's support found no refund", "--as", "agent-1")
    resolved = (await cli("reviews", "resolve", review["id"], *decision, "--json")).json()

    for shown in (review["id"], "order-1", "30.00", "shows no refund", "mark_failed"):
        assert shown in listed.out
    assert (resolved["status"], resolved["choice"]) == ("resolved", "mark_failed")
    (logged,) = (e for e in (await ledger.read(path(charge, "events")))["data"] if e["type"] == "ReviewResolved")
    assert (logged["actor"], logged["data"]["reason"]) == (typed_as("agent-1"), "Stripe's support found no refund")
    assert (await ledger.read(f"/v1/refunds/{review['refund']}"))["status"] == "failed"


async def test_a_refund_that_a_person_gave_up_is_still_booked_when_the_provider_makes_it(ledger, provider, play):
    charge = await ledger.charge()
    review = await untraced_refund(ledger, provider, charge)
    await ledger.do(resolving(review), {"choice": "mark_failed", "reason": "None found"})

    assert (await play("make_lost_refund", charge))["amount_refunded"] == 3000
    assert [review["kind"] for review in await open_reviews(ledger)] == ["late_success"]
    assert await agreed_balance(ledger, provider) == 1999


async def test_no_choice_frees_a_reference_whose_intent_is_alive(ledger, provider):
    hold = await ledger.charge(capture=False)
    provider.books.announce("payment_intent.updated", provider.books.change(intent(provider, hold), status="on_ice"))

    assert (await told(ledger, provider, hold))["status"] == "needs_review"
    (review,) = await open_reviews(ledger)
    assert (review["kind"], review["choices"], "on_ice" in review["evidence"]) == ("unknown_status", ["cancel"], True)

    await ledger.do(resolving(review), {"choice": "cancel", "reason": "The customer left"})
    await ledger.until(path(hold, "events"), lambda page: "ProviderCallUnanswered" in [e["type"] for e in page["data"]])
    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_in_use")

    provider.books.change(intent(provider, hold), status="requires_capture")
    await until_status(ledger, hold, "canceled")
    assert intent(provider, hold)["status"] == "canceled"
    assert (await ledger.charge())["attempt"] == 2
    assert provider.kept() == {"order-1": 4999}


async def test_an_amount_that_we_did_not_ask_for_is_booked_as_the_provider_has_it_and_waits(ledger, provider, play):
    hold = await ledger.charge(capture=False)

    charge = await play("capture_in_dashboard", hold, 1200)

    assert (charge["status"], charge["amount_captured"]) == ("needs_review", 1200)
    assert await agreed_balance(ledger, provider) == 1200
    (review,) = await open_reviews(ledger)
    await ledger.do(resolving(review), {"choice": "accept", "reason": "Only one item was in stock"})
    assert (await ledger.refund(charge["id"]))["amount"] == 1200
    assert provider.kept() == {"order-1": 0}
