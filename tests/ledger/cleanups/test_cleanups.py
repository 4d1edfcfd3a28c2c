import asyncio

import pytest

from ledger.cleanups import steps
from ledger.providers.stripe.sandbox import disputes, refunds
from tests.support.client import Client
from tests.support.damage import PRICE, applied, at_provider, bring_in, charged, our_id, outcomes
from tests.support.waiting import eventually

REFUNDED = ("refunded", None)


def pairs(plan):
    return [(item["duplicate"]["provider_charge_id"], item["kept"]["provider_charge_id"]) for item in plan["items"]]


@pytest.fixture
async def orders(ledger, provider):
    """Paid three times, once, and twice in yen."""
    rows = charged(provider, "a", 3), charged(provider, "b", 1), charged(provider, "y", currency="JPY", start=9)
    await bring_in(ledger.services, *rows)
    return rows


async def test_a_plan_lists_each_duplicate_and_moves_nothing(ledger, provider, orders):
    a, _, yen = orders

    first = await ledger.command("/v1/cleanups", key="plan-1")
    plan = first.json()

    assert (first.status_code, plan["status"]) == (201, "planned")
    assert first.headers["Location"] == f"/v1/cleanups/{plan['id']}"
    assert (await ledger.command("/v1/cleanups", key="plan-1")).content == first.content
    assert pairs(plan) == [(a[1].id, a[0].id), (a[2].id, a[0].id), (yen[1].id, yen[0].id)]
    assert plan["totals"] == [
        {"currency": "JPY", "charges": 1, "amount": PRICE},
        {"currency": "ZAR", "charges": 2, "amount": 2 * PRICE},
    ]
    assert "ONCELEDGER_SMTP_URL" in plan["mail"]["note"]
    assert provider.all("refund") == []


async def test_applying_a_plan_again_and_again_leaves_each_order_paid_once(ledger, provider, orders):
    plan = await ledger.do("/v1/cleanups")

    await asyncio.gather(applied(ledger, plan), applied(ledger, plan))
    done = await applied(ledger, plan)

    assert provider.kept() == {"a": PRICE, "b": PRICE, "y": PRICE}
    assert [refund["reason"] for refund in provider.all("refund")] == ["duplicate"] * 3
    assert done["refunded"] == plan["totals"]


async def test_with_no_mail_server_the_customers_to_contact_are_listed(ledger, orders):
    done = await applied(ledger, await ledger.do("/v1/cleanups"))

    assert {(item["email"], item["apology"]) for item in done["items"]} == {
        ("a@example.com", "no_smtp"),
        ("y@example.com", "no_smtp"),
    }
    assert done["mail"]["to_contact"] == 2


async def test_a_finished_cleanup_cannot_be_undone_from_either_side(ledger, orders):
    plan = await applied(ledger, await ledger.do("/v1/cleanups"))

    kept = await ledger.command(f"/v1/charges/{plan['items'][0]['kept']['id']}/refunds", {"reason": "duplicate"})
    assert (kept.status_code, kept.json()["code"]) == (409, "charge_kept")
    assert (await ledger.command(f"/v1/cleanups/{plan['id']}/cancel")).json()["code"] == "cleanup_closed"


async def test_a_second_cleanup_finds_nothing_and_is_listed_first(ledger, orders):
    plan = await applied(ledger, await ledger.do("/v1/cleanups"))

    again = await ledger.do("/v1/cleanups")
    assert again["items"] == (await applied(ledger, again))["items"] == []
    newest = await ledger.read("/v1/cleanups", limit=1)
    older = await ledger.read("/v1/cleanups", cursor=newest["next_cursor"])
    assert [(c["id"], c["status"]) for c in newest["data"] + older["data"]] == [
        (again["id"], "done"),
        (plan["id"], "done"),
    ]


async def test_a_plans_items_come_in_pages(ledger, orders):
    plan = await ledger.do("/v1/cleanups")
    whole = await ledger.read(f"/v1/cleanups/{plan['id']}")

    page = await ledger.read(f"/v1/cleanups/{plan['id']}", limit=2)
    rest = await ledger.read(f"/v1/cleanups/{plan['id']}", cursor=page["next_cursor"])
    assert (page["items"] + rest["items"], rest["next_cursor"]) == (whole["items"], None)
    assert (len(page["items"]), len(rest["items"])) == (2, 1)


async def test_the_shop_chooses_what_is_kept_and_what_is_left_alone(ledger, provider):
    a, b, c = charged(provider, "a", 3), charged(provider, "b", start=10), charged(provider, "c", start=20)
    maybe = [*charged(provider, "m1", 1, start=30), *charged(provider, "m2", 1, start=31, provider_customer="cus_m1")]
    await bring_in(ledger.services, a, b, c, maybe)
    groups = {group["keep"]["reference"]: group["id"] for group in (await ledger.read("/v1/duplicates"))["data"]}

    async def plan(**body):
        return await ledger.do("/v1/cleanups", body)

    assert pairs(await plan(keep="latest", to=b[0].created_at.isoformat())) == [(a[0].id, a[2].id), (a[1].id, a[2].id)]
    chosen = await plan(keep_ids=[a[1].id], exclude=[await our_id(ledger, b[1]), groups["c"]])
    assert pairs(chosen) == [(a[0].id, a[1].id), (a[2].id, a[1].id)]
    assert sorted((left["reference"], left["reason"]["code"]) for left in chosen["left_out"]) == [
        ("b", "excluded"),
        ("c", "excluded"),
    ]
    assert pairs(await plan(confidence=["possible"])) == [(maybe[1].id, maybe[0].id)]
    await ledger.do(f"/v1/duplicates/{groups['m1']}/dismiss", {"reason": "Two gifts"})
    assert pairs(await plan(confidence=["possible"], keep="latest")) == []


async def test_a_name_that_is_not_understood_is_refused(ledger):
    chosen = await ledger.do("/v1/cleanups")

    for body in ({"keep_ids": ["ch_typo"]}, {"exclude": ["dup_gone"]}, {"confidence": []}, {"keep": "first"}):
        refused = await ledger.command("/v1/cleanups", body)
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, *body)
    assert (await ledger.get("/v1/cleanups/cln_none")).status_code == 404
    assert (await ledger.get(f"/v1/cleanups/{chosen['id']}", params={"cursor": "-1"})).status_code == 400


async def test_no_order_is_left_unpaid_whatever_happened_since_the_plan(ledger, provider):
    names = ("agent-kept", "agent-duplicate", "agent-part", "dashboard", "disputed", "dismissed", "refused", "plain")
    orders = {name: charged(provider, name, card="refundFail" if name == "refused" else "visa") for name in names}
    await bring_in(ledger.services, *orders.values())
    plan = await ledger.do("/v1/cleanups")

    await ledger.refund(await our_id(ledger, orders["agent-kept"][0]), reason="duplicate")
    await ledger.refund(await our_id(ledger, orders["agent-duplicate"][1]))
    await ledger.refund(await our_id(ledger, orders["agent-part"][1]), amount=1000)
    # No webhook tells the ledger of these two.
    at_provider(provider, "/v1/refunds", charge=orders["dashboard"][0].id)
    disputes.open_dispute(provider.books, provider.books.get("charge", orders["disputed"][0].id), inquiry=False)
    groups = (await ledger.read("/v1/duplicates"))["data"]
    (group,) = (group for group in groups if group["keep"]["reference"] == "dismissed")
    await ledger.do(f"/v1/duplicates/{group['id']}/dismiss", {"reason": "Two gifts"})
    done = await applied(ledger, plan)

    assert outcomes(done) | {"refused": outcomes(done)["refused"][0]} == {
        "agent-kept": ("skipped", "kept_charge_returned"),
        "agent-duplicate": ("skipped", "already_refunded"),
        "agent-part": REFUNDED,
        "dashboard": ("failed", "kept_charge_returned"),
        "disputed": ("failed", "kept_charge_returned"),
        "dismissed": ("skipped", "dismissed"),
        "refused": "failed",
        "plain": REFUNDED,
    }
    untouched = dict.fromkeys(("disputed", "dismissed", "refused"), 2 * PRICE)
    assert provider.kept() == dict.fromkeys(names, PRICE) | untouched
    assert done["refunded"] == [{"currency": "ZAR", "charges": 2, "amount": 2 * PRICE - 1000}]


async def test_plans_that_keep_opposite_charges_and_an_agent_together_leave_each_order_paid_once(ledger, provider):
    orders = [charged(provider, f"order-{n}", 2 + n % 2) for n in range(12)]
    await bring_in(ledger.services, *orders)
    plans = [await ledger.do("/v1/cleanups", {"keep": keep}) for keep in ("earliest", "latest")]
    firsts = [await our_id(ledger, rows[0]) for rows in orders[::3]]

    async def agent():
        await ledger.until(f"/v1/cleanups/{plans[0]['id']}", lambda cleanup: cleanup["status"] != "planned")
        for charge_id in firsts:
            await ledger.command(f"/v1/charges/{charge_id}/refunds", {"reason": "duplicate"})
            await ledger.settled(charge_id)

    await asyncio.gather(*(applied(ledger, plan) for plan in plans), agent())

    assert provider.kept() == {f"order-{n}": PRICE for n in range(12)}


async def test_a_cancelled_cleanup_sends_nothing_more_and_can_be_planned_the_other_way(ledger, provider, monkeypatch):
    monkeypatch.setattr(steps, "WINDOW", 2)
    orders = [charged(provider, f"order-{n}") for n in range(5)]
    await bring_in(ledger.services, *orders)
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "Checking"})
    plan = await ledger.do("/v1/cleanups")
    path = f"/v1/cleanups/{plan['id']}"
    await ledger.do(f"{path}/apply")
    await ledger.until(path, lambda cleanup: cleanup["progress"]["pending"] == 2)
    assert (await ledger.read("/v1/status"))["cleanups"] == [plan["id"]]

    canceled = await ledger.command(f"{path}/cancel")
    await ledger.do("/v1/processing/resume", {"scope": "refunds"})
    await ledger.until("/v1/status", lambda status: not status["cleanups"])

    assert (canceled.status_code, canceled.json()["status"]) == (202, "canceled")
    assert set(outcomes(await ledger.read(path)).values()) == {("skipped", "cleanup_canceled")}
    assert (await ledger.command(f"{path}/apply")).json()["code"] == "cleanup_closed"
    assert provider.all("refund") == []

    await applied(ledger, await ledger.do("/v1/cleanups", {"keep": "latest"}))
    assert {refund["charge"] for refund in provider.all("refund")} == {rows[0].id for rows in orders}


async def test_slow_refunds_hold_up_no_other_and_one_that_comes_back_is_shown(ledger, provider, monkeypatch):
    monkeypatch.setattr(steps, "WINDOW", 1)
    slow, quick = charged(provider, "slow", card="pendingRefund"), charged(provider, "quick", start=5)
    await bring_in(ledger.services, slow, quick)
    path = f"/v1/cleanups/{(await ledger.do('/v1/cleanups'))['id']}"
    await ledger.do(f"{path}/apply")

    running = await ledger.until(path, lambda cleanup: cleanup["progress"]["refunded"])
    assert (running["status"], outcomes(running)) == ("running", {"slow": ("pending", None), "quick": REFUNDED})

    async def delivered_until(check):
        await ledger.take_webhooks(provider)
        return check(await ledger.read(path))

    await eventually(lambda: delivered_until(lambda cleanup: cleanup["status"] == "done"))
    refunds.fail_refund(provider.books, provider.all("refund")[1])
    await eventually(lambda: delivered_until(lambda cleanup: outcomes(cleanup)["quick"][0] == "failed"))
    assert pairs(await ledger.do("/v1/cleanups")) == [(quick[1].id, quick[0].id)]


async def test_support_may_pause_plan_and_stop_but_not_set_money_moving(ledger, cli):
    secret = (await cli("keys", "create", "--role", "support", "--name", "agent-1", "--json")).json()["secret"]
    async with Client(str(ledger.base_url), secret) as agent:
        plan = await agent.do("/v1/cleanups")
        assert (await agent.do("/v1/processing/pause", {"reason": "Complaints"}))["pauses"][0]["actor"] == "agent-1"
        for path in (f"cleanups/{plan['id']}/apply", "processing/resume", "processing/cancel-pending", "flags/x"):
            assert (await agent.command(f"/v1/{path}")).status_code == 403
        assert (await agent.do(f"/v1/cleanups/{plan['id']}/cancel"))["status"] == "canceled"
