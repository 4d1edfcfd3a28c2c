"""A cleanup's page says what happened, and the duplicates' pages say what they act on."""

import csv

import pytest

from ledger.providers.stripe.sandbox import refunds
from tests.support.client import order
from tests.support.damage import PRICE, applied, at_provider, bring_in, charged, our_id
from tests.support.mailbox import mailbox as mailbox


async def test_a_running_cleanup_shows_a_refund_that_came_back_after_its_apology(
    mailbox, ledger, provider, visitor, monkeypatch
):
    monkeypatch.setattr(refunds, "LATER_SECONDS", 3600)
    quick, slow = charged(provider, "quick"), charged(provider, "slow", card="pendingRefund", start=5)
    await bring_in(ledger.services, quick, slow)
    cleanup_id = (await ledger.do("/v1/cleanups"))["id"]
    await ledger.do(f"/v1/cleanups/{cleanup_id}/apply")
    await ledger.until(f"/v1/cleanups/{cleanup_id}", lambda cleanup: cleanup["mail"]["sent"])

    refunds.fail_refund(provider.books, next(made for made in provider.all("refund") if made["charge"] == quick[1].id))
    await ledger.do(f"/v1/charges/{await our_id(ledger, quick[1])}/refresh", {})
    cleanup = await ledger.until(f"/v1/cleanups/{cleanup_id}", lambda cleanup: cleanup["progress"]["failed"])

    assert (cleanup["status"], cleanup["refunded"], cleanup["mail"]["sent"]) == ("running", [], 1)
    assert cleanup["mail"]["note"] == "Customers who were told of a refund that the bank has since handed back: 1."
    agent, path = await visitor("agent-1", "support"), f"/console/cleanups/{cleanup_id}"
    failed = await agent.open((await agent.open(path)).link_to("outcome=failed"))
    assert "ZAR 49.99 is still owed, as 1 refund failed" in failed.text
    assert "quick@example.com" in failed.text
    assert "slow@example.com" not in failed.text
    (row,) = csv.DictReader((await agent.get(failed.link_to("items.csv"))).content.decode("utf-8-sig").splitlines())
    assert (row["duplicate_reference"], row["outcome"], row["apology"], row["owed"]) == (
        "quick",
        "failed",
        "sent",
        "49.99",
    )


async def test_a_cleanup_that_had_nothing_left_to_refund_is_neither_green_nor_red(ledger, provider, visitor):
    rows = charged(provider, "order-1")
    await bring_in(ledger.services, rows)
    plan = await ledger.do("/v1/cleanups")
    at_provider(provider, "/v1/refunds", charge=rows[0].id, amount=PRICE)

    cleanup = await applied(ledger, plan)

    assert (cleanup["progress"]["failed"], cleanup["still_owed"]) == (1, [])
    page = await (await visitor("agent-1", "support")).open(f"/console/cleanups/{plan['id']}")
    assert "Finished: nothing refunded" in page.text
    assert "nothing is owed" in page.text
    assert not [tag for tag, attributes in page.elements if "tone-bad" in attributes.get("class", "")]


@pytest.fixture
def bad_template(settings, tmp_path):
    settings["apology_template"] = tmp_path / "sorry.txt"
    settings["apology_template"].write_text("Subject: Sorry\n\nDear {{ first_name }}")


async def test_a_bad_template_spoils_only_the_preview(bad_template, ledger, provider, visitor):
    await bring_in(ledger.services, charged(provider, "order-1"))

    page = await (await visitor("boss", "admin")).open(f"/console/cleanups/{(await ledger.do('/v1/cleanups'))['id']}")

    assert "'first_name' is undefined" in page.text
    assert "order-1" in page.text


async def test_a_group_and_its_dialogs_name_what_they_act_on_and_keep_the_filters(ledger, provider, visitor):
    rows = charged(provider, "order-1")
    await bring_in(ledger.services, rows)
    await ledger.read("/v1/charges")
    agent = await visitor("agent-1", "support")

    page = await agent.open("/console/duplicates", confidence="certain", window=900)
    assert all(fact in page.text for fact in ("order-1@example.com", rows[0].id, rows[1].id))
    refused = await (await agent.fill("/console/cleanups/plan"))(confidence=[])
    assert "Confidence: must not be empty." in refused.text
    assert "ZAR 49.99order-1" in (await agent.open(page.link_to("/dismiss"))).text
    after = await agent.act(page.link_to("/dismiss"), reason="Bought two")
    assert after == "/console/duplicates?window=900&confidence=certain&done=dismiss"


async def test_a_plan_that_takes_look_alikes_says_so(ledger, visitor):
    agent = await visitor("agent-1", "support")

    for confidence, said in (
        (["certain"], "Certain and look-alike duplicates"),
        (["possible"], "Look-alike duplicates"),
    ):
        plan = await ledger.do("/v1/cleanups", {"confidence": confidence, "look_alikes": True})
        assert said in (await agent.open(f"/console/cleanups/{plan['id']}")).text


async def test_unsettled_says_how_many_it_leaves_out(ledger, visitor):
    await ledger.do("/v1/processing/pause", {"scope": "charges", "reason": "An incident"})
    for number in range(27):
        await ledger.do("/v1/charges", order(f"order-{number}"))
    await ledger.read("/v1/charges")

    assert "oldest 25 of 27" in (await (await visitor("agent-1", "support")).open("/console/unsettled")).text
