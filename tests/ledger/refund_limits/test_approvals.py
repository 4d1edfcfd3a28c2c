"""Money is judged by the provider's books."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from api.cli.running import system_user
from tests.support.client import Client
from tests.support.damage import PRICE, bring_in, charged
from tests.support.in_process import running_ledger
from tests.support.steps import path, refusal, told

APPROVE = {"choice": "send", "reason": "Checked the return"}
REJECT = {"choice": "mark_failed", "reason": "Nothing came back"}


@pytest.fixture
async def staff(ledger):
    """`await staff("agent-1", "support", ZAR=5000)` is a client with a new key, limited so."""
    async with AsyncExitStack() as closing:

        async def hire(name, role, **limits):
            _, secret = await ledger.services.keys.create("admin", name, role, refund_limits=limits)
            client = await closing.enter_async_context(Client(ledger.base_url, secret))
            client.secret = secret
            return client

        yield hire


def sent(provider):
    return sorted(refund["amount"] for refund in provider.all("refund"))


async def reviews(ledger, count):
    return (await ledger.until("/v1/reviews", lambda page: len(page["data"]) == count))["data"]


def resolve(client, review, decision):
    return client.command(f"/v1/reviews/{review['id']}/resolve", decision)


async def test_a_refund_past_the_limit_is_reserved_and_sent_only_once_another_admin_approves(ledger, provider, staff):
    agent, colleague = await staff("agent-1", "admin", ZAR=1000), await staff("agent-2", "support")
    charge = await ledger.charge()

    waiting = await agent.do(path(charge, "refunds"), {"amount": 3999})
    too_much = await ledger.command(path(charge, "refunds"), {"amount": 1001})
    # The worker has passed the waiting refund by the time that it has sent this one.
    assert (await agent.refund(charge["id"], amount=1000))["status"] == "succeeded"
    (review,) = await reviews(ledger, 1)

    assert (waiting["status"], refusal(too_much)) == ("needs_review", (409, "refund_exceeds_charge"))
    assert (review["kind"], review["refund"], review["asked_by"]) == ("refund_approval", waiting["id"], "agent-1")
    for client, decision in ((agent, APPROVE), (colleague, APPROVE), (colleague, REJECT)):
        assert refusal(await resolve(client, review, decision)) == (403, "forbidden")
    assert sent(provider) == [1000]
    assert (await resolve(ledger, review, APPROVE)).status_code == 200
    assert (await ledger.settled(waiting["id"]))["status"] == "succeeded"
    assert sent(provider) == [1000, 3999]


async def test_a_refund_that_is_rejected_or_taken_back_is_never_sent_and_frees_the_charge(ledger, provider, staff):
    agent, charge = await staff("agent-1", "support", ZAR=1000), await ledger.charge()

    for client in (ledger, agent):
        waiting = await agent.do(path(charge, "refunds"))
        (review,) = await reviews(ledger, 1)
        await resolve(client, review, REJECT)
        assert (await ledger.settled(waiting["id"]))["failure"]["code"] == "not_approved"

    assert (await agent.refund(charge["id"], amount=1000))["status"] == "succeeded"
    assert sent(provider) == [1000]


async def test_a_repeat_counts_once_and_neither_a_failure_nor_a_new_key_gives_anything_back(ledger, provider, staff):
    agent = await staff("agent-1", "support", ZAR=1000)
    failing, other = await ledger.charge(payment_method="pm_card_refundFail"), await ledger.charge("order-2")

    for _ in range(2):
        assert (await agent.refund(other["id"], amount=400, reference="return-1"))["status"] == "succeeded"
    made = await agent.do(path(failing, "refunds"), {"amount": 600})
    await ledger.settled(made["id"])
    assert (await told(ledger, provider, failing))["refunds"][0]["status"] == "failed"
    await ledger.services.keys.revoke("admin", "agent-1")
    again = await staff("agent-1", "support", ZAR=1000)

    assert (await again.do(path(other, "refunds"), {"amount": 1}))["status"] == "needs_review"


async def test_racing_refunds_on_many_charges_and_two_instances_stay_within_the_limit(
    ledger, provider, settings, staff
):
    agent = await staff("shop", "app", ZAR=3500)
    charges = await asyncio.gather(*(ledger.charge(f"order-{number}") for number in range(12)))

    async with running_ledger(settings, roles=()) as second, Client(second.base_url, agent.secret) as twin:
        clients = (agent, twin) * 6
        made = await asyncio.gather(
            *(one.do(path(charge, "refunds"), {"amount": 1000}) for one, charge in zip(clients, charges, strict=True))
        )
    settled = [(await ledger.settled(refund["id"]))["status"] for refund in made]

    assert sorted(settled) == ["needs_review"] * 9 + ["succeeded"] * 3
    assert sent(provider) == [1000] * 3


async def test_nobody_approves_their_own_by_another_door(ledger, provider, staff, cli):
    me, charge = system_user(), await ledger.charge()
    shop, sam, mine = await staff("shop", "app", ZAR=0), await staff("Sam", "admin"), await staff(me, "admin", ZAR=0)
    await shop.do(path(charge, "refunds"), {"amount": 100, "on_behalf_of": "sam"})
    await mine.do(path(charge, "refunds"), {"amount": 200})
    sams, own = await reviews(ledger, 2)

    def approve(review, name):
        return cli("reviews", "resolve", review["id"], "--choice", "send", "--reason", "Fine", "--as", name)

    assert refusal(await resolve(sam, sams, APPROVE)) == (403, "forbidden")
    for refused in await asyncio.gather(approve(sams, "shop"), approve(own, "someone-else")):
        assert refused.code != 0
        assert "an admin other than" in refused.err
    assert (await approve(sams, "lee")).code == 0
    await ledger.settled(sams["refund"])
    assert sent(provider) == [100]


async def test_a_cleanup_keeps_to_the_limit_of_whoever_applied_it_and_a_cancel_withdraws_the_rest(
    ledger, provider, staff
):
    lead = await staff("lead", "admin", ZAR=2 * PRICE)
    await bring_in(ledger.services, *(charged(provider, name, 2) for name in "abcd"))
    own = await ledger.charge(amount=PRICE)
    await lead.refund(own["id"])
    cleanup = f"/v1/cleanups/{(await ledger.do('/v1/cleanups'))['id']}"

    await lead.do(f"{cleanup}/apply")
    first, *_ = await reviews(ledger, 3)
    await ledger.until(cleanup, lambda view: (view["progress"]["refunded"], view["progress"]["needs_review"]) == (1, 3))

    assert sent(provider) == [PRICE] * 2
    assert refusal(await resolve(lead, first, APPROVE)) == (403, "forbidden")
    await resolve(ledger, first, APPROVE)
    await ledger.settled(first["refund"])
    await ledger.do(f"{cleanup}/cancel")
    assert await reviews(ledger, 0) == []
    await ledger.until(cleanup, lambda view: (view["progress"]["refunded"], view["progress"]["skipped"]) == (2, 2))
    assert sent(provider) == [PRICE] * 3
