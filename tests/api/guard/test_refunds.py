import asyncio
from datetime import timedelta

import pytest

from ledger.service.runner import utc_now
from tests.api.guard.old_code import OldCode, attempts, made, old_code, refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(ledger):
    async with old_code(ledger) as client:
        yield client


@pytest.fixture
async def paid(shop):
    return made(await shop.pay())


async def test_a_named_refund_is_made_once_whatever_the_keys(shop, paid, provider):
    answers = await asyncio.gather(*(shop.give_back(paid, name=name) for name in "aaab"))
    provider.forget_keys()
    by_charge = {"amount": 1000, "metadata[refund_reference]": "a"}
    late = await shop.call(f"/v1/charges/{paid['latest_charge']}/refunds", by_charge)

    assert len({made(answer)["id"] for answer in (*answers[:3], late)}) == 1
    assert provider.kept() == {"order-1": 2999}
    assert refusal(await shop.give_back(paid, 500, name="a")) == (400, "refund_reference_in_use")


async def test_an_unnamed_refund_is_repeated_only_by_its_key(shop, paid, provider):
    first = made(await shop.give_back(paid, key="job"))
    provider.forget_keys()

    assert made(await shop.give_back(paid, key="job"))["id"] == first["id"]
    assert refusal(await shop.give_back(paid)) == (400, "refund_repeated")
    assert provider.kept() == {"order-1": 3999}


async def test_calls_with_no_key_make_no_second_refund(shop, paid, provider):
    answers = [await shop.post("/v1/refunds", data={"payment_intent": paid["id"], "amount": 500}) for _ in range(2)]

    assert list(map(refusal, answers)) == [(200, None), (400, "refund_repeated")]
    assert provider.kept() == {"order-1": 4499}


async def test_a_refund_whose_answer_is_lost_is_found(shop, paid, provider):
    provider.upset("POST /v1/refunds", mishap="answer_lost")

    assert made(await shop.give_back(paid))["amount"] == 1000
    assert provider.kept() == {"order-1": 3999}


async def test_a_refund_that_was_turned_away_can_be_asked_for_again(shop, paid, provider):
    provider.upset("POST /v1/refunds", status=429)

    assert (await shop.give_back(paid, key="job")).status_code == 429
    made(await shop.give_back(paid, key="job"))
    assert provider.kept() == {"order-1": 3999}


async def test_a_refund_that_nobody_repeats_goes_to_review_and_only_a_caller_sends_it(shop, paid, ledger, provider):
    provider.upset("POST /v1/refunds", status=502)
    assert refusal(await shop.give_back(paid, name="a")) == (503, "outcome_unknown")
    (charge,) = await attempts(ledger)
    ledger.services.log.now = lambda: utc_now() + timedelta(minutes=16)

    await ledger.until(f"/v1/charges/{charge['id']}", lambda found: found["refunds"][0]["status"] == "needs_review")
    assert provider.all("refund") == []
    made(await shop.give_back(paid, name="a"))
    assert [refund["status"] for refund in (await attempts(ledger))[0]["refunds"]] == ["succeeded"]


async def test_a_payment_from_before_the_guard_is_adopted_and_then_refunded(shop, ledger, provider):
    async with OldCode(provider.url, provider.api_key) as straight:
        paid = made(await straight.pay())
        made(await straight.give_back(paid, 4000))

    assert refusal(await shop.give_back(paid, 1000)) == (400, "refund_exceeds_charge")
    assert made(await shop.give_back(paid, None))["amount"] == 999
    assert [charge["amount_refunded"] for charge in await attempts(ledger)] == [4999]


async def test_a_refund_that_failed_is_shown_to_its_key_and_leaves_its_name_free(shop, provider):
    paid = made(await shop.pay())
    first = made(await shop.give_back(paid, name="a", key="job"))
    provider.play("fail_refund", first["id"], None, False)

    assert made(await shop.give_back(paid, name="a", key="job"))["status"] == "failed"
    assert made(await shop.give_back(paid, name="a"))["id"] != first["id"]
    assert provider.kept() == {"order-1": 3999}


async def test_a_key_that_was_turned_away_is_shown_the_refund_of_its_name_that_stands(shop, paid, provider):
    provider.upset("POST /v1/refunds", status=429)
    assert (await shop.give_back(paid, name="a", key="job")).status_code == 429
    provider.play("fail_refund", made(await shop.give_back(paid, name="a"))["id"], None, False)
    standing = made(await shop.give_back(paid, name="a"))

    assert made(await shop.give_back(paid, name="a", key="job"))["id"] == standing["id"]


async def test_a_call_whose_refund_may_yet_land_is_not_told_that_none_was_made(shop, paid, ledger, provider):
    held = provider.upset("POST /v1/refunds", hold="request", mishap="error_before")
    first = asyncio.ensure_future(shop.give_back(paid, key="job"))
    await eventually(lambda: held.met)
    ledger.services.log.now = lambda: utc_now() + timedelta(minutes=16)
    (review,) = (await ledger.until("/v1/reviews", lambda found: found["data"]))["data"]
    await ledger.do(f"/v1/reviews/{review['id']}/resolve", {"choice": "mark_failed", "reason": "Not at Stripe"})
    made(await shop.give_back(paid, key="other"))

    held.release.set()

    assert refusal(await first) == (503, "outcome_unknown")


async def test_a_refund_that_lets_go_of_a_hold_of_the_old_charges_api_is_passed_on(shop, provider):
    async with OldCode(provider.url, provider.api_key) as straight:
        hold = made(await straight.pay(capture_method="manual"))["latest_charge"]
    provider.books.change(provider.books.get("charge", hold), payment_intent=None)

    await shop.call("/v1/refunds", {"charge": hold})

    assert [call.params for call in provider.calls if call.path == "/v1/refunds"] == [{"charge": hold}]
