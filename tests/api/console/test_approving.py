from playwright.async_api import expect

from tests.api.console.browser import confirm, signed_in
from tests.support.steps import path


async def test_a_refund_past_an_agents_limit_waits_for_an_admin(chromium, ledger, provider):
    charge = await ledger.charge()
    page_url = f"/console/charges/{charge['id']}"

    async with signed_in(chromium, ledger, "agent-1", "support", refund_limits={"ZAR": 1000}) as page:
        await page.goto(page_url)
        await confirm(page, "Refund", "Refund", Note="The parcel was lost")
        await expect(page.get_by_text("It is sent once an admin approves it.")).to_be_visible()
        await expect(page.locator("#reply")).to_contain_text("has been requested, and is waiting for approval")
        await page.get_by_role("link", name="Resolve").click()
        await expect(page.get_by_role("dialog").get_by_role("radio")).to_have_count(1)
        await expect(page.get_by_label("Reject the refund")).to_be_visible()
    assert provider.all("refund") == []

    async with signed_in(chromium, ledger, "lead", "admin") as page:
        await page.get_by_role("link", name="Resolve").click()
        dialog = page.get_by_role("dialog")
        await expect(dialog).to_contain_text("The parcel was lost")
        await dialog.get_by_label("Approve and send the refund").check()
        await dialog.get_by_label("Reason").fill("The courier confirms it")
        await dialog.get_by_role("button", name="Resolve").dblclick()
        await expect(page.get_by_text("lead resolved the review: approve and send the refund.")).to_be_visible()

    await ledger.until(path(charge), lambda found: found["amount_refunded"])
    assert [refund["amount"] for refund in provider.all("refund")] == [4999]
