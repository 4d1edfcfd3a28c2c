import asyncio
import csv
import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import func, select

from tests.support.client import Client
from tests.support.running import LONG_AGO, close, reconciled, unmatched

FIGURES = ("opening", "late", "charges", "refunds", "disputes", "fees", "payouts", "other", "closing")
BEAN_CHECK = Path(sys.executable).with_name("bean-check")


async def figures(ledger, **query):
    (part,) = (await ledger.read("/v1/statement", currency="ZAR", **query))["data"]
    return {name: part[name] for name in FIGURES if part[name]}


async def adopt(ledger):
    assert (await reconciled(ledger, start=LONG_AGO, adopt=True))["status"] == "agrees"


async def journal_rows(ledger, **query):
    response = await ledger.get("/v1/journal", params=query)
    assert response.is_success, response.text
    return list(csv.DictReader(response.text.splitlines()))


async def bean_check(text):
    Path("journal.beancount").write_text(text)
    process = await asyncio.create_subprocess_exec(BEAN_CHECK, "--no-cache", "journal.beancount", stderr=-1)
    _, complaints = await process.communicate()
    assert bool(process.returncode) == bool(complaints)
    return complaints.decode()


async def test_a_statement_adds_up_to_the_providers_balance_and_each_figure_to_its_postings(
    ledger, provider, dashboard
):
    refunded, disputed = await ledger.charge(amount=10_000), await ledger.charge("order-2", amount=2000)
    await ledger.charge("order-3", amount=500, currency="JPY")
    await ledger.refund(refunded["id"], amount=1500)
    provider.play("open_chargeback", disputed["provider_charge_id"])
    dashboard.post("payouts", amount=4000, currency="zar")
    await adopt(ledger)

    shown = await figures(ledger)
    assert shown == {
        "charges": 12_000,
        "refunds": 1500,
        "disputes": 2000,
        "fees": 1908,
        "payouts": 4000,
        "closing": 2592,
    }
    assert shown.pop("closing") == dashboard.balance()["ZAR"]
    _, secret = await ledger.services.keys.create("operator-1", "auditor-1", "auditor")
    async with Client(str(ledger.base_url), secret) as auditor:
        for line, figure in shown.items():
            page = await auditor.read("/v1/postings", line=line, currency="zar")
            assert sum(posting["amount"] for posting in page["data"]) == page["totals"][0]["debits"] == figure
        assert (await auditor.get("/v1/journal")).is_success
        assert (await auditor.command("/v1/books/close", {"to": "2025-01-01T00:00:00Z"})).status_code == 403


async def test_later_pages_of_postings_keep_the_first_pages_totals(ledger):
    for number in (1, 2, 3):
        await ledger.charge(f"order-{number}")

    first = await ledger.read("/v1/postings", line="charges", limit=2)
    await ledger.charge("order-4")
    rest = await ledger.read("/v1/postings", line="charges", cursor=first["next_cursor"])
    assert (len(rest["data"]), rest["totals"], rest["position"]) == (1, first["totals"], first["position"])


async def test_a_closed_month_stays_closed_and_what_comes_late_has_its_own_line(ledger, dashboard):
    march, april = {"month": "2025-03"}, {"month": "2025-04"}
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    dashboard.charge(1000, at="2025-03-31T23:00Z")
    await adopt(ledger)
    assert (await figures(ledger, **march, timezone="Africa/Johannesburg"))["charges"] == 10_000
    assert (await close(ledger, "2025-04-01T00:00:00Z")).is_success
    filed, filed_journal = await ledger.read("/v1/statement", **march), await journal_rows(ledger, **march)

    dashboard.charge(2000, at="2025-03-20T10:00Z")
    await adopt(ledger)

    assert filed["closed"] and await ledger.read("/v1/statement", **march) == filed
    assert await journal_rows(ledger, **march) == filed_journal
    assert await figures(ledger, **april) == {"opening": filed["data"][0]["closing"], "late": 1912, "closing": 12_533}
    late = (await ledger.read("/v1/postings", **april, line="late"))["data"]
    assert [(posting["credit"], posting["amount"]) for posting in late] == [("sales", 2000), ("provider:stripe", 88)]
    assert {row["date"] for row in await journal_rows(ledger, **april)} == {"2025-04-01"}

    await ledger.do("/v1/books/reopen", {"from": "2025-03-01T00:00:00Z", "reason": "Closed too soon"})
    assert (await figures(ledger, **march))["charges"] == 13_000
    assert await ledger.read("/v1/statement", **march, at_position=filed["position"]) == filed


async def test_with_no_close_nothing_is_late_and_a_cut_still_fixes_a_period(ledger, dashboard):
    await ledger.charge(amount=1000)
    ((now,),) = await ledger.services.database.run(select(func.clock_timestamp()))
    turn = now.isoformat()
    filed = await ledger.read("/v1/statement", to=turn, as_of=turn)
    balances = await ledger.read("/v1/balances", as_of=turn)
    assert [line["charges"] for line in filed["data"]] == [1000]
    dashboard.charge(2000, at="2025-03-20T10:00Z")
    await adopt(ledger)

    assert [line["charges"] for line in (await ledger.read("/v1/statement", to=turn))["data"]] == [3000]
    assert await ledger.read("/v1/statement", to=turn, as_of=turn) == filed
    assert await ledger.read("/v1/balances", at_position=balances["position"]) == balances
    assert await figures(ledger, **{"from": turn}) == {"opening": 2853, "closing": 2853}


async def test_the_opening_balance_stands_whatever_turns_up_from_before_it(ledger, dashboard):
    dashboard.charge(1000, at="2025-03-10T10:00Z")
    await adopt(ledger)
    await ledger.do("/v1/books/opening", {"amount": 7, "currency": "ZAR", "at": "2025-06-01T00:00:00Z"})
    opening = {"amount": 50_000, "currency": "ZAR", "at": "2025-04-01T00:00:00Z"}
    assert (await ledger.do("/v1/books/opening", opening))["opening_balances"] == [opening]
    assert await figures(ledger, **{"from": "2025-07-01T00:00:00Z"}) == {"opening": 50_000, "closing": 50_000}
    dashboard.charge(2000, at="2025-03-20T10:00Z")
    dashboard.charge(3000, at="2025-04-20T10:00Z")
    # The provider never held that much.
    assert unmatched(await reconciled(ledger, start=LONG_AGO, adopt=True)) == [("different", "balance", 5736)]

    assert await figures(ledger, month="2025-04") == {
        "opening": 50_000,
        "charges": 3000,
        "fees": 117,
        "closing": 52_883,
    }
    assert (await figures(ledger, **{"from": "2025-04-01T00:00:00Z"})).keys() == {
        "opening",
        "charges",
        "fees",
        "closing",
    }
    assert (await ledger.balances())["provider:stripe"] == 52_883


@pytest.fixture
async def march(ledger, dashboard):
    """The query for a month with two currencies and a late charge."""
    for amount, currency, day in ((5000, "zar", "02-27"), (10_000, "zar", "03-10"), (500, "jpy", "03-10")):
        dashboard.charge(amount, currency, at=f"2025-{day}T10:00Z")
    await adopt(ledger)
    assert (await close(ledger, "2025-03-01T00:00:00Z")).is_success
    dashboard.charge(1000, at="2025-02-28T10:00Z")
    await adopt(ledger)
    await ledger.do("/v1/books/accounts", {"format": "xero", "names": {"sales": "200", "provider:stripe": "610"}})
    return {"month": "2025-03", "draft": True}


async def test_a_journal_for_xero_has_one_currency_and_the_shops_names(ledger, march):
    mixed = await ledger.get("/v1/journal", params=march | {"format": "xero"})
    assert (mixed.status_code, "JPY, ZAR" in mixed.json()["detail"]) == (400, True)
    xero = await journal_rows(ledger, **march, format="xero", currency="ZAR", account="fees==404", tax_rate="No VAT")
    assert list(xero[0]) == ["Narration", "Date", "Description", "AccountCode", "TaxRate", "Amount"]
    assert [(row["AccountCode"], row["Amount"], row["TaxRate"]) for row in xero if row["Date"] == "10 Mar 2025"] == [
        ("610", "100.00", "No VAT"),
        ("610", "-3.20", "No VAT"),
        ("200", "-100.00", "No VAT"),
        ("'=404", "3.20", "No VAT"),
    ]


async def test_a_journal_for_quickbooks_can_sum_up_the_period(ledger, march):
    quickbooks = await journal_rows(ledger, **march, format="quickbooks", currency="JPY", by="period")
    assert [list(row.values())[:3] + list(row.values())[4:] for row in quickbooks[::2]] == [
        ["OL-20250331-JPY-P", "2025-03-31", "Stripe Clearing", "500", ""],
        ["OL-20250331-JPY-P", "2025-03-31", "Sales", "", "500"],
    ]


async def test_a_journal_agrees_with_its_control_totals(ledger, march):
    plain = await ledger.get("/v1/journal", params=march | {"by": "posting"})
    debits = Counter()
    for row in csv.DictReader(plain.text.splitlines()):
        debits[row["currency"]] += Decimal(row["debit"] or 0)
    report = json.loads(plain.headers["Onceledger-Report"])
    assert debits == {"JPY": 544, "ZAR": Decimal("113.79")}
    assert [(total["postings"], total["debits"]) for total in report["totals"]] == [(2, 544), (4, 11_379)]
    as_json = await ledger.read("/v1/journal", **march, format="json")
    assert (len(as_json.pop("data")), as_json) == (3, report)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="beancount has no wheel for this Python")
async def test_a_journal_for_beancount_passes_its_check_only_when_whole(ledger, march):
    named = march | {"format": "beancount", "account": "sales=Income:Shop:Café"}
    text = (await ledger.get("/v1/journal", params=named)).text
    assert "Income:Shop:Café" in text and await bean_check(text) == ""
    without_an_entry = "\n\n".join(part for part in text.split("\n\n") if "recorded late" not in part)
    assert "Balance failed" in await bean_check(without_an_entry)


async def test_reports_hold_together_while_charges_flow(ledger):
    flowing = asyncio.gather(*(ledger.charge(f"order-{number}", amount=1000) for number in range(40)))
    while not flowing.done():
        journal = await ledger.read("/v1/journal", format="json", by="posting")
        statement = await ledger.read("/v1/statement", at_position=journal["position"])
        assert statement["totals"] == journal["totals"]
        assert sum(part["closing"] for part in statement["data"]) == 1000 * len(journal["data"])
    await flowing
    assert await figures(ledger) == {"charges": 40_000, "closing": 40_000}


async def test_bad_parameters_are_refused_by_name(ledger):
    for path, field, query in (
        ("statement", "month", {"month": "December"}),
        ("statement", "month", {"month": "2025-03", "to": "2025-04-01T00:00:00Z"}),
        ("statement", "to", {"from": "2025-04-01T00:00:00Z", "to": "2025-04-01T00:00:00Z"}),
        ("statement", "timezone", {"timezone": "Africa"}),
        ("statement", "at_position", {"at_position": 10**6}),
        ("postings", "cursor", {"cursor": "1.1.1.x"}),
        ("journal", "account", {"account": "turnover=200"}),
        ("journal", "account", {"account": "sales=Sales", "format": "beancount"}),
    ):
        response = await ledger.get(f"/v1/{path}", params=query)
        assert (response.status_code, response.json()["errors"][0]["field"]) == (400, field)


async def test_the_future_cannot_be_closed(ledger):
    future = await ledger.command("/v1/books/close", {"to": "2999-01-01T00:00:00Z"})
    assert (future.status_code, (await ledger.read("/v1/books"))["closed_until"]) == (400, None)


async def test_the_commands_print_what_the_routes_return(ledger, cli, dashboard):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    await adopt(ledger)
    await cli("books", "opening", "--amount", "-12.5", "--currency", "zar", "--at", "2025-03-01")

    statement = (await cli("statement", "--month", "2025-03", "--json")).json()
    assert statement == await ledger.read("/v1/statement", month="2025-03")
    assert statement["data"][0]["opening"] == -1250
    journal = await cli("journal", "--month", "2025-03", "--format", "quickbooks", "--draft")
    assert journal.out == (await ledger.get("/v1/journal?month=2025-03&format=quickbooks&draft=true")).text
    assert "debits ZAR 115.70" in journal.err and "not closed" in journal.err
