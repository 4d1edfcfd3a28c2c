"""A refund whose first try went unanswered, and a list of refunds that cannot be trusted."""

import asyncio

import pytest

from ledger.providers.interface import Unknown
from ledger.providers.lists import Unanswered
from ledger.providers.stripe.adapter import Stripe
from ledger.providers.stripe.lists import StripeRecords
from ledger.providers.stripe.transport import Reply
from tests.ledger.domain.given import CHARGE, NOW, given, paid
from tests.support.steps import path, refusal
from tests.support.waiting import eventually

A_REFUND = {"id": "re_1", "status": "succeeded", "amount": 100, "currency": "usd"}


async def test_a_refund_whose_only_try_is_refused_fails(ledger, provider):
    charge = await ledger.charge()
    provider.upset("POST /v1/refunds", status=400)

    assert (await ledger.refund(charge["id"], amount=3000))["status"] == "failed"
    assert provider.kept() == {"order-1": 4999}


@pytest.mark.settings(provider_timeout=0.5)
async def test_a_refused_retry_leaves_the_first_try_unknown_and_reserved(ledger, provider):
    charge = await ledger.charge()
    first = provider.upset("POST /v1/refunds", hold="request")
    provider.upset("POST /v1/refunds", status=400)

    refund = await ledger.refund(charge["id"], amount=3000, reference="return-1")

    assert refund["status"] == "needs_review"
    again = await ledger.command(path(charge, "refunds"), {"amount": 3000, "reference": "return-1"})
    assert (again.status_code, again.json()["id"]) == (200, refund["id"])
    assert refusal(await ledger.command(path(charge, "refunds"), {"amount": 3000})) == (409, "refund_exceeds_charge")
    first.release.set()
    await ledger.until(f"/v1/refunds/{refund['id']}", lambda found: found["status"] == "succeeded")
    assert provider.kept() == {"order-1": 1999}


async def test_a_resend_waits_for_a_person_once_a_refund_that_was_given_up_has_landed(ledger, provider):
    charge = await ledger.charge()
    provider.upset("POST /v1/refunds", mishap="error_before")
    await ledger.refund(charge["id"], amount=1000)
    (review,) = (await ledger.read("/v1/reviews"))["data"]
    await ledger.do(f"/v1/reviews/{review['id']}/resolve", {"choice": "mark_failed", "reason": "None found"})
    busy = provider.upset("POST /v1/refunds", times=1000, status=429)

    second = await ledger.do(path(charge, "refunds"), {"amount": 1000})
    await eventually(lambda: busy.met)
    provider.play("make_lost_refund", charge["provider_payment_id"])
    second = await ledger.settled(second["id"])
    provider.calm()

    assert second["status"] == "needs_review"
    assert {review["kind"] for review in (await ledger.read("/v1/reviews"))["data"]} == {
        "late_success",
        "refund_after_restore",
    }
    assert provider.kept() == {"order-1": 3999}


class SameAnswer:
    def __init__(self, body):
        self.body, self.calls = body, 0

    async def send(self, request, timeout_seconds, permit=None):
        self.calls += 1
        return Reply(200, self.body)


@pytest.mark.parametrize(
    "page",
    [
        {"data": [], "has_more": True},
        {"data": []},
        {"has_more": False},
        {"data": [None], "has_more": False},
        {"data": [A_REFUND], "has_more": True},
    ],
)
async def test_a_list_that_does_not_end_is_unknown_and_soon(page):
    transport = SameAnswer(page)
    stripe, charge = Stripe(transport, "ldg_1"), given(*paid()).charge(CHARGE)

    assert isinstance(await stripe.list_refunds(charge, 1), Unknown)
    with pytest.raises(Unanswered):
        _ = [some async for some in StripeRecords(stripe, 1, lambda _: asyncio.sleep(0)).refunds(NOW, NOW)]
    assert transport.calls < 10


@pytest.mark.parametrize("body", [{"data": []}, {"data": [], "has_more": True}])
async def test_an_empty_page_that_is_not_the_last_does_not_mean_that_there_are_no_sessions(body):
    lists = StripeRecords(Stripe(SameAnswer(body), "ldg_1"), 1, lambda seconds: asyncio.sleep(0))

    with pytest.raises(Unanswered, match="list_cut_short"):
        await anext(lists.sessions(NOW, NOW))
