"""Three working days, in a real browser."""

import re
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from ledger.payments.requests import NewRefund
from ledger.service.runner import Caller
from tests.api.console.browser import confirm, follow, search, signed_in
from tests.api.console.support import pay_elsewhere
from tests.support.client import order
from tests.support.running import standing_alarms
from tests.support.waiting import eventually


async def test_an_agent_answers_why_was_i_charged_twice(chromium, ledger, provider):
    await ledger.charge("order-1", payment_method="pm_card_chargeDeclined", email="payer@example.com")
    provider.upset("POST .*/confirm", mishap="answer_lost")
    await ledger.charge("order-1", email="payer@example.com")
    await pay_elsewhere(ledger, provider, "order-2", "order-2")
    await ledger.charge("order-3", customer="c-3", amount=500, capture=False)

    async with signed_in(chromium, ledger, "agent-1", "support") as page:
        verdict = page.get_by_label("Verdict")
        await search(page, "  PAYER@example.com R 49,99 today ")
        await expect(page.locator("tbody .badge")).to_have_text(["Succeeded", "Failed"])
        await follow(page, "ZAR 49.99")
        await expect(verdict).to_contain_text("Charged once, plus a hold that will drop off")
        await page.get_by_role("button", name="Copy reply").click()
        await expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert "You were charged once: ZAR 49.99 for order-1" in await page.evaluate("navigator.clipboard.readText()")

        silence = page.get_by_role("listitem").filter(has_text="the answer never came")
        await silence.locator("summary").click()
        await expect(silence.locator("pre")).to_contain_text('"operation": "confirm"')
        await follow(page, "Show the charge as it stood after this", silence)
        await expect(page.locator(".heading .badge")).to_have_text("Pending")
        await follow(page, "c-42")
        await expect(page.locator(".figures dd")).to_have_text(["ZAR 49.99", "ZAR 0.00", "ZAR 49.99"])

        await search(page, "order-2")
        await follow(page, "ZAR 19.99")
        await expect(verdict).to_contain_text("A real duplicate: charged twice")
        slow = provider.upset("POST /v1/refunds", hold="request")
        await confirm(page, "Refund the extra charge", "Refund")
        await expect(verdict).to_contain_text("Charged twice: refund under way")
        slow.release.set()
        await expect(verdict).to_contain_text("Charged twice: already refunded")
        await expect(page.get_by_text("agent-1 asked to refund ZAR 19.99 (duplicate)")).to_be_visible()

        await search(page, "order-3")
        await confirm(page, "Cancel charge", "Cancel charge", Reason="Out of stock")
        await expect(page.locator(".heading .badge")).to_have_text("Cancelled")
    assert provider.kept() == {"order-1": 4999, "order-2": 1999}
    assert len(provider.all("refund")) == 1


@pytest.mark.settings(alarm_duplicates=3, freeze="Mon 00:00-Mon 00:00")
async def test_an_engineer_stops_an_incident_and_cleans_up(chromium, ledger, provider):
    troubled = await ledger.charge("order-9", payment_method="pm_card_refundStored500")
    await ledger.refund(troubled["id"])
    await pay_elsewhere(ledger, provider, *["order-1", "order-2", "order-3"] * 2)

    async with signed_in(chromium, ledger, "engineer-1", "admin") as page:
        await eventually(lambda: standing_alarms(ledger.services))
        await confirm(page, "Pause processing", "Pause", Reason="Double charges")
        await expect(page.get_by_label("Pause", exact=True)).to_contain_text(re.compile("engineer-1.*Double charges"))
        waiting = await ledger.do("/v1/charges", order("order-4", amount=700))

        await follow(page, "Look", page.get_by_label("Alarm"))
        await expect(page.get_by_role("article")).to_have_count(3)
        await expect(page.get_by_label("Totals")).to_contain_text("ZAR 59.97")
        async with page.expect_download() as download:
            await page.get_by_role("link", name="CSV").click()
        assert len((await (await download.value).path()).read_text().splitlines()) == 4
        spared = await page.get_by_role("article").first.get_by_role("definition").first.inner_text()
        await confirm(page, "Not a duplicate", "Dismiss", Reason="They bought two")
        await expect(page.get_by_role("article")).to_have_count(2)

        await confirm(page, "Plan a cleanup", "Make the plan")
        await expect(page.get_by_label("Progress")).to_contain_text("0 of 2")
        slow = provider.upset("POST /v1/refunds", times=2, hold="request")
        await confirm(page, "Apply", "Refund 2 charges")
        await expect(page.locator(".heading .badge")).to_have_text("Running")
        slow.release.set()
        await expect(page.locator(".heading .badge")).to_have_text("Done")
        await expect(page.get_by_label("Progress")).to_contain_text("2 of 2")

        await follow(page, "Overview")
        await expect(page.get_by_label("Health")).to_contain_text("1 waiting")
        await expect(page.get_by_text("8 charges")).to_be_visible()
        await page.get_by_role("link", name="Resolve").click()
        await page.get_by_label("Mark the refund as not made").check()
        await page.get_by_label("Reason").fill("The provider has no such refund")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("engineer-1 resolved the review")).to_be_visible()
        await confirm(page, "Resume", "Resume")
        await expect(page.get_by_label("Pause", exact=True)).to_have_count(0)
        await ledger.settled(waiting["id"])

        await follow(page, "Compare and change")
        await confirm(page, "Change", "Save", Value="10", Percent="5", Reason="Fail faster")
        await expect(page.get_by_role("alert")).to_contain_text("frozen")
        await page.get_by_label("Override the freeze").check()
        await page.get_by_role("button", name="Save").click()
        await expect(page.get_by_text("10 for 5%")).to_be_visible()
    paid_once = {"order-1": 1999, "order-2": 1999, "order-3": 1999, "order-4": 700, "order-9": 4999}
    assert provider.kept() == paid_once | {spared: 3998}


async def test_an_auditor_ties_the_statement_to_the_log_on_a_phone(chromium, ledger):
    first = await ledger.charge("order-1")
    before_the_rest = datetime.now(UTC).isoformat()
    await ledger.charge("order-2", amount=2500, currency="JPY")
    await ledger.charge("order-3", amount=1000)
    await ledger.services.payments.refund(Caller("agent-1"), first["id"], NewRefund(amount=999, note="Arrived late"))
    await ledger.settled(first["id"])

    async with signed_in(chromium, ledger, "auditor-1", "auditor", width=375) as page:

        async def fits():
            assert await page.evaluate("document.documentElement.scrollWidth") == 375, page.url

        await fits()
        await expect(page.get_by_role("link", name="Pause")).to_have_count(0)
        await follow(page, "Books")
        await page.get_by_label("Or from").fill("2020-01-01")
        await page.keyboard.press("Enter")
        await page.wait_for_url("**from=2020**")
        await expect(page.get_by_role("row", name="Closing").get_by_role("link")).to_have_text(["¥2,500", "ZAR 50.00"])
        await fits()
        async with page.expect_download() as download:
            await page.get_by_role("link", name="CSV in JPY").click()
        assert "2500" in (await (await download.value).path()).read_text()

        await ledger.charge("order-4", amount=700)
        await follow(page, "ZAR 59.99")
        await expect(page.get_by_label("Postings").locator("strong")).to_have_text(["+ZAR 49.99", "+ZAR 10.00"])
        await fits()
        await follow(page, "order-1")
        await expect(page.get_by_label("Verdict")).to_contain_text("We refunded ZAR 9.99")
        await expect(page.get_by_role("link", name="Refund", exact=True)).to_have_count(0)
        await fits()

        await follow(page, "Books")
        await follow(page, "Balances")
        await page.get_by_label("As of").fill(before_the_rest)
        await page.keyboard.press("Enter")
        await expect(page.locator("tbody td:last-child")).to_have_text(["ZAR 49.99", "-ZAR 49.99"])
        await fits()

        await follow(page, "Log")
        await follow(page, "Manual actions")
        await page.get_by_label("Who").select_option("agent-1")
        await page.get_by_role("button", name="Filter").click()
        await expect(page.locator("tbody tr")).to_have_text(
            [re.compile(r"Asked to refund.*9\.99\s+Arrived late", re.S)]
        )
        await fits()
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("API key")).to_be_visible()
