"""The console in a real browser."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.api.console.support import key_for
from tests.support.waiting import PATIENCE_SECONDS

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@asynccontextmanager
async def signed_in(chromium, ledger, name, role, width=1280, **terms):
    """Fails if a page's script breaks, or it breaches the content policy or asks anyone else for anything."""
    address, troubles = str(ledger.base_url), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = await browser.new_page(
            base_url=address,
            viewport={"width": width, "height": 800},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and troubles.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request.url))
        await page.goto("/console")
        await page.get_by_label("API key").fill(await key_for(ledger, name, role, **terms))
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
        await browser.close()
    assert troubles == []


async def search(page, words):
    await page.wait_for_load_state()
    await page.keyboard.press("/")
    await page.keyboard.insert_text(words)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


async def follow(page, name, within=None):
    async with page.expect_navigation():
        await (within or page).get_by_role("link", name=name, exact=True).first.click()


async def confirm(page, link, button, **typed):
    await page.get_by_role("link", name=link, exact=True).first.click()
    dialog = page.get_by_role("dialog")
    for label, text in typed.items():
        await dialog.get_by_label(label).fill(text)
    async with page.expect_navigation():
        await dialog.get_by_role("button", name=button).dblclick()
