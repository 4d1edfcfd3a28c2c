import asyncio
import csv
import io
import re
from unittest.mock import AsyncMock

import pytest

from ledger.store.database import DatabaseUnavailable
from tests.api.console.support import Document, pay_elsewhere

MARKUP = "<img src=x>\"'><b>{{7*7}}</b>"


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None)
async def test_empty_pages_say_what_to_do(visitor):
    admin = await visitor("lead", "admin")
    for page, advice in {
        "/": "POST /v1/charges",
        "/console/charges": "onceledger import",
        "/console/duplicates": "onceledger import",
        "/console/cleanups": "Plan one",
        "/console/flags": "Start with a few percent",
        "/console/reviews": "in the log",
        "/console/unsettled": "the latest charges",
        "/console/books": "Reconciling brings in",
        "/console/books/postings": "Reconciling brings in",
        "/console/books/month-end": "Reconcile first",
        "/console/books/balances": "Balances begin with",
        "/console/books/reconciliations": "onceledger reconcile",
        "/console/log?about=nothing": "Leave a filter out",
    }.items():
        text = (await admin.open(page)).text
        assert advice in text
        assert "Sandbox. No real money" in text
        assert "Times in UTC" in text


@pytest.mark.parametrize(("error", "status"), [(RuntimeError("on purpose"), 500), (DatabaseUnavailable("away"), 503)])
async def test_a_failure_is_told_on_a_page_that_needs_no_database(visitor, monkeypatch, error, status):
    agent = await visitor("agent-1", "support")
    monkeypatch.setattr("api.console.rendering.read_controls", AsyncMock(side_effect=error))
    answer = await agent.get("/console/pause")

    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "default-src 'none'" in answer.headers["content-security-policy"]


async def test_a_capture_takes_a_comma_for_decimals(ledger, provider, visitor):
    admin, hold = await visitor("lead", "admin"), await ledger.charge(amount=100, capture=False)
    capture = f"/console/charges/{hold['id']}/capture"

    await admin.act(capture, amount="0,60")
    await ledger.settled(hold["id"])
    assert provider.kept() == {"order-1": 60}


async def test_a_double_click_or_a_colleague_refunds_once(ledger, provider, visitor):
    charge = await ledger.charge()
    agent, colleague = await visitor("agent-1", "support"), await visitor("agent-2", "support")
    page = f"/console/charges/{charge['id']}"
    button = (await colleague.open(page)).link_to("/refund")
    send, colleague_sends = await agent.fill(button, amount="10"), await colleague.fill(button, amount="10")

    for amount in ("1,299", "10.001", "-5", "R 10", "", "50.00"):
        refused = await send(amount=amount, note="Typed with care")
        assert refused.status_code in (400, 409)
        assert Document(refused.text).fields["note"] == "Typed with care"
    assert [response.status_code for response in await asyncio.gather(send(), send(), send())] == [303] * 3
    assert (await send(amount="11")).status_code == 422
    late = await colleague_sends()
    assert (late.status_code, "A colleague may have just done it" in late.text) == (409, True)
    assert (await colleague.post(f"{page}/refund", data=Document(late.text).fields)).status_code == 409
    assert (await (await colleague.fill(button, amount="10"))()).status_code == 409

    await ledger.settled(charge["id"])
    assert provider.kept() == {"order-1": 3999}
    assert "agent-1 asked to refund ZAR 10.00" in (await colleague.open(page)).text


async def test_every_page_keeps_markup_as_text(ledger, provider, visitor):
    text = {"customer": f"../{MARKUP}", "description": MARKUP, "metadata": {MARKUP: MARKUP}}
    charge = await ledger.charge(MARKUP, **text)
    await ledger.refund(charge["id"], amount=1, note=MARKUP, reference=MARKUP)
    await ledger.charge("declined", payment_method="pm_card_chargeDeclined", **text)
    twin = {"description": MARKUP, "provider_customer": MARKUP, "brand": MARKUP}
    await pay_elsewhere(ledger, provider, *[f"={MARKUP}"] * 2, **twin, last4="4242", email="payer@example.com")
    admin = await visitor(MARKUP, "admin")
    await admin.act("/console/pause", reason=MARKUP)
    await admin.act("/console/flags/provider_timeout", value="5", percent="5", reason=MARKUP)
    await admin.act("/console/cleanups/plan")

    waiting, seen = ["/console", str(admin.build_request("GET", "/console/charges", params={"q": MARKUP}).url)], set()
    cells = []
    while waiting:
        url = waiting.pop()
        if (kind := (url.partition("?")[0], *re.findall(r"[?&](\w+)=", url)[:1])) in seen:
            continue
        seen.add(kind)
        response = await admin.get(url, follow_redirects=True)
        assert response.status_code == 200, url
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
        assert response.headers["cache-control"] == "no-store"
        if "/journal" in url or "format=jsonl" in url:
            continue
        if ".csv" in url or "format=csv" in url:
            cells += (cell for row in csv.reader(io.StringIO(response.text)) for cell in row)
            continue
        page = Document(response.text)
        assert f"Charges are paused. {MARKUP}" in page.text, url
        assert not [tag for tag, given in page.elements if tag == "b" or given.get("src") == "x" or "style" in given]
        assert all(link.startswith(("/console", "#")) for link in page.links)
        waiting += (link for link in page.links if link != "#main")
    assert {"/console/customer", "/console/books/postings", "/console/flags"} <= {path for path, *_ in seen}
    assert f"'={MARKUP}" in cells and not [cell for cell in cells if cell.startswith("=")]


async def test_a_bad_parameter_is_refused_and_not_shown_as_markup(ledger, visitor):
    admin, charge = await visitor("lead", "admin"), await ledger.charge()

    for path, names in {
        "": ("range",),
        "/charges": ("status", "from", "cursor"),
        f"/charges/{charge['id']}": ("at",),
        "/duplicates": ("window", "confidence", "to", "cursor"),
        "/cleanups": ("cursor",),
        "/books": ("month", "as_of", "at_position"),
        "/books/month-end": ("month",),
        "/books/balances": ("to",),
        "/books/postings": ("line", "currency", "cursor"),
        "/books/reconciliations": ("cursor",),
        "/log": ("cursor", "from"),
    }.items():
        for name in names:
            for value in (MARKUP, "\0", "9" * 30):
                response = await admin.get(f"/console{path}", params={name: value})
                assert (response.status_code, "<b>" in response.text) == (400, False), (path, name, value)


async def test_what_does_not_exist_is_not_found(visitor):
    admin = await visitor("lead", "admin")
    for path in ("/nowhere", "/charges/%00", "/customer?id=%00", "/cleanups/%00", "/books/reconciliations/%00"):
        assert (await admin.get(f"/console{path}")).status_code == 404, path
