from playwright.async_api import expect

from tests.api.console.browser import confirm, follow, signed_in
from tests.support.damage import bring_in, charged


async def test_a_dismissal_is_undone_and_the_plan_shows_who_when_and_what_it_leaves_out(chromium, ledger, provider):
    two_shops = charged(provider, "1042", 1, start=30), charged(provider, "1042", 1, start=40, email="bo@example.com")
    await bring_in(ledger.services, charged(provider, "order-1"), *two_shops)

    async with signed_in(chromium, ledger, "agent-1", "support") as page:
        await follow(page, "Duplicates")
        await expect(page.get_by_role("article").first).to_contain_text("Against: different email addresses")
        await confirm(page, "Not a duplicate", "Dismiss", Reason="Another shop's order")
        await expect(page.get_by_role("article")).to_have_count(1)
        await expect(page.get_by_label("Dismissed")).to_contain_text("Another shop's order")
        await confirm(page, "Undo", "Undo the dismissal", Reason="Not sure after all")
        await expect(page.get_by_role("article")).to_have_count(2)

        await confirm(page, "Plan a cleanup", "Make the plan")
        for words in ("order-1@example.com", "13 Jun 2025, 16:41:00", "60 seconds later"):
            await expect(page.get_by_label("Charges", exact=True)).to_contain_text(words)
        await expect(page.get_by_text("This plan leaves out 1 charge, graded possible")).to_be_visible()
