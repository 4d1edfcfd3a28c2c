import re
from datetime import UTC, datetime
from decimal import Decimal

from playwright.async_api import expect

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from tests.api.console.browser import confirm, follow, signed_in
from tests.support.dashboard import Dashboard
from tests.support.running import LONG_AGO, close, reconciled


async def test_a_bookkeeper_closes_a_month_that_has_a_difference(chromium, ledger, provider):
    dashboard = Dashboard(provider)
    dashboard.charge(10_000, at="2025-03-10T10:00Z", metadata={"order_id": "order-1"})
    stranger = ExportedCharge("ch_elsewhere", datetime(2025, 3, 12, tzinfo=UTC), 5000, "ZAR", reference="order-2")
    await import_charges(ledger.services.log, "operator", [stranger])

    async with signed_in(chromium, ledger, "bookkeeper", "admin") as page:
        await follow(page, "Books")
        await follow(page, "Month end")
        await page.get_by_label("Month", exact=True).fill("2025-03")
        await page.get_by_role("button", name="Show").click()
        await expect(page.get_by_role("link", name="Close March 2025")).to_have_count(0)
        await page.get_by_role("button", name="Reconcile").click()

        await expect(page.get_by_label("Differences")).to_contain_text(
            re.compile(r"12 Mar 2025.*order-2.*50\.00", re.S)
        )
        theirs = page.get_by_role("row", name="Provider's balance")
        await expect(theirs).to_contain_text(re.compile(r"ZAR 96\.80\s+Ours is ZAR 50\.00 more"))
        await follow(page, "ZAR 150.00")
        await expect(page.get_by_role("link", name="order-1")).to_be_visible()
        await follow(page, "Back to March 2025")

        await confirm(page, "Close March 2025", "Close the month", Reason="From the old account")
        await expect(page.get_by_label("Close")).to_contain_text("with 1 difference. Reason: From the old account")
        await confirm(page, "Xero codes", "Save", **{"provider:stripe": "610", "sales": "200", "fees": "404"})
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Xero in ZAR").click()
        assert (await download.value).suggested_filename == "journal-2025-03-xero-ZAR.csv"
        assert "10 Mar 2025,sales,200,Tax Exempt,-100.00" in (await (await download.value).path()).read_text()


async def test_a_month_closed_while_the_provider_is_away_is_not_said_to_agree(ledger, provider, visitor):
    admin, march = await visitor("lead", "admin"), datetime(2025, 3, 1, tzinfo=UTC)
    for day in ("01-10", "03-10"):
        Dashboard(provider).charge(10_000, at=f"2025-{day}T10:00Z")
    await reconciled(ledger, start=march, end=march.replace(month=4), adopt=True)
    assert "The provider held ZAR 193.60" in (await admin.open("/console/books/2025-03/close")).text
    assert "(optional)" not in (await admin.open("/console/books/2025-03/close")).text
    await import_charges(ledger.services.log, "operator", [ExportedCharge("ch_elsewhere", march, 5000, "ZAR")])
    provider.upset("GET /v1/balance_transactions", times=1000, status=403, message="No permission.")
    assert (await close(ledger, march.replace(month=4), reason="The key is being replaced")).is_success

    page = (await admin.open("/console/books/month-end", month="2025-03")).text
    assert "without a complete reconciliation" in page and "agrees" not in page and "found none" not in page


def column(page):
    """The amounts on a page of postings, from the top."""
    return [Decimal(a + b) for a, b in re.findall(r"([+-]?)ZAR ([\d.]+)", page.text.partition("Happened")[2])]


async def test_postings_add_up_to_their_figure_on_every_page(ledger, provider, visitor, monkeypatch):
    auditor, charge = await visitor("auditor-1", "auditor"), await ledger.charge(amount=10_000)
    await ledger.refund(charge["id"], amount=7000)
    provider.play("fail_refund", charge["provider_charge_id"])
    await ledger.take_webhooks(provider)
    await ledger.until(f"/v1/charges/{charge['id']}", lambda it: not it["amount_refunded"])
    await ledger.refund(charge["id"], amount=3922)
    first_moment = ledger.services.log.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    await ledger.do("/v1/books/opening", {"amount": 500, "currency": "ZAR", "at": first_moment.isoformat()})

    async def amounts(**query):
        return [
            str(amount) for amount in column(await auditor.open("/console/books/postings", currency="zar", **query))
        ]

    assert sorted(await amounts(line="refunds")) == ["-70.00", "39.22", "39.22", "70.00"]
    assert (await amounts())[:3] == ["0.00", "5.00", "100.00"]
    monkeypatch.setattr("api.console.pages.books._ROWS_A_PAGE", 2)
    assert await amounts() == ["0.00", "5.00", "100.00", "-39.22", "65.78"]


async def test_the_trial_balance_goes_by_when_money_moved_and_takes_a_position_as_it_is_printed(
    ledger, provider, visitor
):
    auditor = await visitor("auditor-1", "auditor")
    for day in ("03-10", "04-10"):
        Dashboard(provider).charge(10_000, at=f"2025-{day}T10:00Z")
    await reconciled(ledger, start=LONG_AGO, adopt=True)

    month_end = await auditor.open("/console/books/month-end", month="2025-03")
    assert "Closing balance ZAR 96.80" in month_end.text
    assert "provider:stripe ZAR 100.00ZAR 3.20ZAR 96.80" in (await auditor.open(month_end.link_to("balances?"))).text
    assert (await ledger.balances(month="2025-03"))["provider:stripe"] == 9680
    beyond = await auditor.get("/console/books/balances", params={"at_position": "9,037"})
    assert "beyond the end of the log" in beyond.text
    assert (await auditor.post("/console/books/2025-03/reconcile")).status_code == 403
