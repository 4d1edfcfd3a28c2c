from tests.support.client import order
from tests.support.steps import agreed_balance, path, refusal, told


def refunds(charge):
    return [(refund["amount"], refund["status"]) for refund in charge["refunds"]]


def disputes(charge):
    return [(dispute["status"], dispute["funds_withdrawn"]) for dispute in charge["disputes"]]


async def test_dashboard_refunds_are_each_booked_once_and_never_taken_for_ours(ledger, provider, play):
    charge = await ledger.charge()
    await play("refund_in_dashboard", charge, 1000)
    provider.play("refund_in_dashboard", charge["provider_payment_id"], 1000, webhook=False)
    provider.upset("POST /v1/refunds", mishap="answer_lost")
    ours = await ledger.refund(charge["id"], amount=1000)
    await ledger.do(path(charge, "refresh"))

    assert refunds(await told(ledger, provider, charge)) == [(1000, "succeeded")] * 3
    at_provider = provider.books.get("refund", ours["provider_refund_id"])
    assert at_provider["metadata"]["onceledger_refund"] == ours["id"]
    assert await agreed_balance(ledger, provider) == 1999


async def test_a_reference_refunded_in_the_dashboard_is_not_charged_again(ledger, play):
    await play("refund_in_dashboard", await ledger.charge())

    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_refunded")
    assert await ledger.balances() == {"provider:stripe": 0, "sales": -4999, "refunds": 4999}


async def test_our_refund_is_not_sent_once_an_unannounced_one_has_taken_its_money(ledger, provider):
    charge = await ledger.charge()
    read = provider.upset("GET /v1/refunds", hold="request")
    ours = await ledger.do(path(charge, "refunds"), {"amount": 3000})
    provider.play("refund_in_dashboard", charge["provider_payment_id"], 3000, webhook=False)
    read.release.set()

    assert (await ledger.settled(ours["id"]))["failure"]["code"] == "refund_exceeds_charge"
    assert await agreed_balance(ledger, provider) == 1999


async def test_a_refund_that_fails_after_succeeding_is_reversed_and_can_be_made_again(ledger, provider, play):
    charge = await ledger.charge()
    first = await ledger.refund(charge["id"], reference="return-1")
    before = (await ledger.read("/v1/balances"))["position"]

    charge = await play("fail_refund", charge)

    assert (first["status"], refunds(charge), charge["amount_refunded"]) == ("succeeded", [(4999, "failed")], 0)
    assert await agreed_balance(ledger, provider) == 4999
    (account,) = (row for row in (await ledger.read("/v1/balances"))["data"] if row["account"] == "refunds")
    assert (account["debits"], account["credits"]) == (4999, 4999)
    assert (await ledger.read(path(charge), at_position=before))["amount_refunded"] == 4999

    second = await ledger.refund(charge["id"], reference="return-1")
    assert (second["status"], second["id"] != first["id"]) == ("succeeded", True)
    assert await agreed_balance(ledger, provider) == 0


async def test_a_pending_refund_holds_its_amount_and_is_polled_to_its_end(ledger, provider):
    charge = await ledger.charge(payment_method="pm_card_pendingRefund")
    refund = await ledger.do(path(charge, "refunds"))
    await ledger.until(f"/v1/refunds/{refund['id']}", lambda found: found["provider_refund_id"])

    assert refusal(await ledger.command(path(charge, "refunds"), {"amount": 1})) == (409, "refund_exceeds_charge")
    assert "refunds" not in await ledger.balances()

    provider.play("settle_refund", charge["provider_payment_id"], webhook=False)
    assert (await ledger.settled(refund["id"]))["bank_reference"]
    assert await agreed_balance(ledger, provider) == 0


async def test_several_disputes_are_booked_as_their_funds_move_and_block_refunds_meanwhile(ledger, provider, play):
    charge = await ledger.charge()

    assert disputes(await play("open_inquiry", charge)) == [("warning_needs_response", False)]
    assert (await ledger.refund(charge["id"], amount=999))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == 4000

    assert disputes(await play("open_chargeback", charge))[1] == ("needs_response", True)
    assert refusal(await ledger.command(path(charge, "refunds"), {"amount": 1})) == (409, "charge_disputed")
    assert await agreed_balance(ledger, provider) == -999

    assert disputes(await play("win_dispute", charge))[1] == ("won", False)
    assert (await ledger.refund(charge["id"], amount=1000))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == 3000

    await play("escalate_inquiry", charge)
    assert disputes(await play("lose_dispute", charge)) == [("lost", True), ("won", False)]
    assert await agreed_balance(ledger, provider) == -1999
    assert (await ledger.balances())["disputes"] == 4999
    assert refusal(await ledger.command("/v1/charges", order())) == (409, "reference_refunded")


async def test_a_refund_that_meets_an_unannounced_dispute_fails_and_brings_it_to_light(ledger, provider):
    charge = await ledger.charge()
    provider.play("open_chargeback", charge["provider_payment_id"], webhook=False)

    assert (await ledger.refund(charge["id"]))["failure"]["code"] == "charge_disputed"
    assert disputes(await ledger.read(path(charge))) == [("needs_response", True)]
    assert provider.all("refund") == []
    assert await agreed_balance(ledger, provider) == 0


async def test_a_success_after_we_recorded_failure_is_booked_and_shown_as_a_duplicate(ledger, provider, play):
    failed = await ledger.charge(payment_method="pm_card_chargeDeclined")
    second = await ledger.charge()

    late = await play("succeed_late", failed)

    assert (failed["status"], late["status"], late["failure"]) == ("failed", "succeeded", None)
    assert [review["kind"] for review in (await ledger.read("/v1/reviews"))["data"]] == ["late_success"]
    (group,) = (await ledger.read("/v1/duplicates"))["data"]
    assert group["confidence"] == "certain"
    assert {group["keep"]["id"], group["duplicates"][0]["id"]} == {late["id"], second["id"]}
    assert await agreed_balance(ledger, provider) == 2 * 4999

    await ledger.refund(late["id"], reason="duplicate")
    assert provider.kept() == {"order-1": 4999}
