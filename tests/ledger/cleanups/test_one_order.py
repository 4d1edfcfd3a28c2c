"""One order that was charged many times. Its refunds go several at a time, under the same rules as any other."""

import pytest

from ledger.processor import advance
from ledger.providers.stripe.sandbox import refunds
from tests.support.damage import PRICE, applied, bring_in, charged
from tests.support.waiting import eventually

TIMES = 20


@pytest.fixture(autouse=True)
def _several_turns(monkeypatch):
    monkeypatch.setattr(advance, "_CHARGES_A_TURN", 9)


async def plan_for(ledger, provider, **how):
    await bring_in(ledger.services, rows := charged(provider, "a", TIMES, **how))
    return rows, await ledger.do("/v1/cleanups")


async def test_its_refunds_share_their_appends_and_their_reads_of_the_kept_charge(ledger, provider):
    rows, plan = await plan_for(ledger, provider)
    await applied(ledger, plan)
    reads = [call for call in provider.calls if call.path == "/v1/disputes"]

    assert (provider.kept(), len(provider.all("refund"))) == ({"a": PRICE}, TIMES - 1)
    assert rows[0].id not in {refund["charge"] for refund in provider.all("refund")}
    assert len(reads) < TIMES - 1


@pytest.mark.parametrize("reference", ["a", None])
async def test_a_payment_that_is_on_record_under_each_of_its_ids_is_refunded_once(ledger, provider, reference):
    rows = charged(provider, "a", 12)
    intent = provider.books.get("charge", rows[3].id)["payment_intent"]
    await bring_in(ledger.services, [*rows, rows[3]._replace(id=intent, payment_id=intent, reference=reference)])

    await applied(ledger, await ledger.do("/v1/cleanups", {"confidence": ["certain", "likely", "possible"]}))

    assert sum(bool(charge["merged_into"]) for charge in (await ledger.read("/v1/charges"))["data"]) == 1
    refunded = [refund["charge"] for refund in provider.all("refund")]
    assert len(refunded) == len(set(refunded)) >= 10 and rows[0].id not in refunded


@pytest.fixture
async def known_plan(ledger, provider):
    """With the ids that an export lacks already learnt, so that no read brings news but what a test adds."""
    rows, plan = await plan_for(ledger, provider)
    for item in plan["items"]:
        await ledger.do(f"/v1/charges/{item['duplicate']['id']}/refresh")

    async def is_idle():
        return not await ledger.services.store.subjects_with_work()

    await eventually(is_idle)
    return rows, plan


@pytest.mark.parametrize("fault", [{"mishap": "answer_lost"}, {"status": 429}])
async def test_sends_that_go_unanswered_among_others_refund_each_charge_once(ledger, provider, known_plan, fault):
    provider.upset("POST /v1/refunds", times=3, **fault)

    await applied(ledger, known_plan[1])

    assert (provider.kept(), len(provider.all("refund"))) == ({"a": PRICE}, TIMES - 1)


async def test_none_is_sent_once_the_kept_charge_has_gone_back_unannounced(ledger, provider, known_plan):
    rows, plan = known_plan
    refunds.refund(provider.books, {"charge": rows[0].id})

    await applied(ledger, plan)

    assert provider.kept() == {"a": (TIMES - 1) * PRICE}


async def test_a_duplicate_that_has_gone_back_unannounced_is_not_sent_again(ledger, provider, known_plan):
    rows, plan = known_plan
    refunds.refund(provider.books, {"charge": rows[3].id})

    await applied(ledger, plan)

    assert provider.kept() == {"a": PRICE}
    assert sum((call.method, call.path) == ("POST", "/v1/refunds") for call in provider.calls) == TIMES - 2


async def test_refunds_that_stay_pending_starve_no_later_ones(ledger, provider):
    _, plan = await plan_for(ledger, provider, card="pendingRefund")

    await ledger.do(f"/v1/cleanups/{plan['id']}/apply")

    await eventually(lambda: len(provider.all("refund")) == TIMES - 1)
