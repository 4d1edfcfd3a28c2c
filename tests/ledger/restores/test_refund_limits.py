from tests.ledger.restores.steps import caught_up
from tests.support.client import Client
from tests.support.in_process import running_ledger
from tests.support.steps import path


async def test_a_restore_gives_no_limit_back_and_repeats_no_approved_refund(settings, copy_database, provider):
    async with running_ledger(settings) as ledger:
        _, secret = await ledger.services.keys.create("admin", "agent-1", "support", refund_limits={"ZAR": 1000})
        first, second, third = [await ledger.charge(name) for name in ("first", "second", "third")]
        async with Client(ledger.base_url, secret) as agent:
            waiting = await agent.do(path(first, "refunds"), {"amount": 2000})
    restored = copy_database()
    async with running_ledger(settings) as ledger, Client(ledger.base_url, secret) as agent:
        (review,) = (await ledger.until("/v1/reviews", lambda page: page["data"]))["data"]
        await ledger.do(f"/v1/reviews/{review['id']}/resolve", {"choice": "send", "reason": "Checked"})
        await ledger.settled(waiting["id"])
        await agent.refund(second["id"], amount=1000)

    async with running_ledger(restored) as ledger, Client(ledger.base_url, secret) as agent:
        await caught_up(ledger)
        await ledger.do("/v1/processing/resume")

        assert (await agent.do(path(third, "refunds"), {"amount": 1000}))["status"] == "needs_review"
        assert (await ledger.settled(waiting["id"]))["status"] == "succeeded"
    assert sorted(refund["amount"] for refund in provider.all("refund")) == [1000, 2000]
