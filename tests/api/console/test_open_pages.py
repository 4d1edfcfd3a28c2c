"""A page that is left open while a colleague acts."""

from playwright.async_api import expect

from tests.api.console.browser import follow, signed_in
from tests.support.client import order


async def until(page, locator, check):
    """Lets the page's time pass until `check` holds of the locator."""
    for _ in range(200):
        await page.clock.fast_forward(5000)
        try:
            return await check(expect(locator))
        except AssertionError:
            continue
    return await check(expect(locator))


def says(text):
    return lambda it: it.to_contain_text(text, timeout=300)


def is_gone(it):
    return it.to_be_hidden(timeout=300)


async def reasons(ledger):
    pauses = (await ledger.read("/v1/processing"))["pauses"]
    return {pause["scope"]: [each["reason"] for each in (pause, *pause["later"])] for pause in pauses}


async def test_the_overview_follows_a_colleague_and_resume_lifts_only_what_its_dialog_showed(chromium, ledger):
    async with signed_in(chromium, ledger, "engineer-1", "admin") as page:
        await page.clock.install()
        await page.reload()
        health, paused, dialog = page.get_by_label("Health"), page.locator("#banners"), page.get_by_role("dialog")
        await expect(health).to_contain_text("Nothing is pending")
        await ledger.do("/v1/processing/pause", {"reason": "Double charges"})
        await ledger.do("/v1/charges", order("order-1"))
        await until(page, paused, says("Charges are paused"))
        await until(page, health, says("1 waiting"))

        await page.get_by_role("link", name="Resume processing").click()
        await dialog.get_by_label("Reason").press_sequentially("The job is")
        await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "Wrong cleanup"})
        await ledger.do("/v1/charges", order("order-2", amount=700))
        await until(page, paused, says("Refunds are paused"))
        await until(page, health, says("2 waiting"))
        await page.keyboard.type(" fixed")
        await expect(dialog.get_by_label("Reason")).to_have_value("The job is fixed")
        await expect(dialog).not_to_contain_text("Wrong cleanup")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("main")).to_contain_text("Still paused")
        assert await reasons(ledger) == {"refunds": ["Wrong cleanup"]}

        # The same form, now a page of its own, is never drawn again.
        await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "And the bank called"})
        await until(page, paused, says("And the bank called"))
        async with page.expect_navigation():
            await page.get_by_role("button", name="Resume").click()
        assert await reasons(ledger) == {"refunds": ["Wrong cleanup", "And the bank called"]}

        await ledger.do("/v1/processing/resume")
        await until(page, page.get_by_label("Pause", exact=True).first, is_gone)


async def test_a_list_keeps_what_is_being_typed_and_says_when_it_has_stopped(chromium, ledger):
    await ledger.do("/v1/processing/pause", {"reason": "First"})
    async with signed_in(chromium, ledger, "agent-1", "support") as page:
        await page.clock.install()
        await follow(page, "Log")
        rows, stopped = page.locator("tbody"), page.get_by_label("Not updating")
        since = page.get_by_role("main").get_by_label("From")
        await since.press_sequentially("2020-01")
        await page.keyboard.press("ArrowLeft")
        await ledger.do("/v1/processing/pause", {"reason": "Second"})
        await until(page, rows, says("Second"))
        await page.keyboard.type("X")
        await expect(since).to_have_value("2020-0X1")

        await since.blur()
        await rows.locator("summary", has_text="First").select_text()
        await ledger.do("/v1/processing/pause", {"reason": "Third"})
        await until(page, stopped, says("waits while text is selected"))
        assert "First" in await page.evaluate("getSelection().toString()")
        await page.evaluate("getSelection().removeAllRanges()")
        await until(page, rows, says("Third"))
        await expect(since).to_have_value("2020-0X1")
        await until(page, stopped, is_gone)

        await page.context.set_offline(True)
        await until(page, stopped, says("The service does not answer"))
        await page.context.set_offline(False)
        await until(page, stopped, is_gone)
        await page.context.clear_cookies()
        await until(page, stopped, says("Your session has ended"))
        await expect(stopped).to_be_visible()
        await expect(rows).to_contain_text("Third")


async def test_pause_more_offers_what_still_runs_and_keeps_the_first_reason(ledger, visitor):
    agent = await visitor("agent-1", "support")
    assert (await agent.open("/console/pause")).fields["scope"] == ["charges"]
    await ledger.do("/v1/processing/pause", {"reason": "Double charges"})
    assert (await agent.open("/console/pause")).fields["scope"] == ["refunds"]

    await agent.act("/console/pause", scope="all", reason="Refunds too")

    assert await reasons(ledger) == {"charges": ["Double charges", "Refunds too"], "refunds": ["Refunds too"]}
    text = (await agent.open("/console")).text
    assert "Double charges" in text
    assert "Charges and refunds are paused. agent-1" in text
