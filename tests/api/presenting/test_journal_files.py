"""Files that Xero and QuickBooks can import as they are."""

import csv
from datetime import UTC, datetime

from ledger.domain.events.books import BalanceEntryRecorded
from ledger.store.records import Append, Write
from tests.support.running import close

CODES = {"provider:stripe": "610", "sales": "200", "fees": "404", "bank": "615", "other": "850"}


async def download(ledger, **query):
    response = await ledger.get("/v1/journal", params={"month": "2025-03"} | query)
    assert response.is_success, response.text
    return response.headers["Content-Disposition"].split('"')[1], list(csv.DictReader(response.text.splitlines()))


async def refused_for(ledger, **query):
    response = await ledger.get("/v1/journal", params={"month": "2025-03"} | query)
    assert response.status_code == 400, response.text
    return response.json()["detail"]


async def test_an_open_month_is_a_draft_and_a_file_is_named_by_month_format_and_currency(ledger, dashboard):
    dashboard.charge(10_000, at="2025-03-05T10:00Z")
    await close(ledger, "2025-04-01T00:00:00Z")
    assert "--format xero provider:stripe=CODE sales=CODE fees=CODE`" in await refused_for(ledger, format="xero")
    assert "code of sales alone" in await refused_for(ledger, format="xero", account="sales=200 - Sales")
    await ledger.do("/v1/books/accounts", {"format": "xero", "names": CODES})

    name, rows = await download(ledger, format="xero", draft=True)
    assert name == "journal-2025-03-xero-ZAR.csv"
    assert {(row["Date"], row["Narration"][:6]) for row in rows} == {("05 Mar 2025", "Stripe")}
    name, rows = await download(ledger, format="quickbooks", currency="zar")
    assert name == "journal-2025-03-quickbooks-ZAR.csv"
    assert {row["Account Name"] for row in rows} == {"Stripe Clearing", "Sales", "Stripe Fees"}

    await ledger.do("/v1/books/reopen", {"from": "2025-03-01T00:00:00Z", "reason": "Too soon"})
    for form, narration in (("xero", "Narration"), ("quickbooks", "Description")):
        assert (await refused_for(ledger, format=form)).startswith("draft: ")
        name, rows = await download(ledger, format=form, draft=True)
        assert name == f"journal-2025-03-{form}-ZAR-draft.csv"
        assert {row[narration][:5] for row in rows} == {"DRAFT"}


async def test_a_busy_month_fits_in_xeros_300_lines(ledger):
    moves = [(day, kind, sign) for day in range(1, 32) for kind in ("fee", "payout", "other") for sign in (1, -1)]
    writes = []
    for number, (day, kind, sign) in enumerate(moves):
        facts = {"kind": kind, "provider_type": kind, "amount": sign * 100, "fee": 0, "currency": "ZAR"}
        if kind == "fee":
            facts |= {"kind": "charge", "fee": sign * 100, "original_amount": sign * 5, "original_currency": "EUR"}
        entry = BalanceEntryRecorded(
            entry_id=f"txn_{number}", provider_time=datetime(2025, 3, day, tzinfo=UTC), **facts
        )
        writes.append(Write(f"entry:{entry.entry_id}", 0, [entry]))
    await ledger.services.store.append(Append(writes, "test", ledger.services.log.now()))
    await ledger.do("/v1/books/accounts", {"format": "xero", "names": CODES | {"conversions": "860"}})
    xero = {"format": "xero", "currency": "ZAR", "draft": True}

    assert "300 lines" in await refused_for(ledger, **xero, by="day")
    _, rows = await download(ledger, **xero)
    assert (len(rows), {row["Date"] for row in rows}) == (10, {"31 Mar 2025"})
    assert len((await download(ledger, **xero | {"format": "quickbooks"}))[1]) == 310
