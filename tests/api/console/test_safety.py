import asyncio
import re

import pytest

from api.console.sessions import sign_in_link
from tests.api.console.support import Document, Visitor, key_for, pay_elsewhere
from tests.support.client import ADMIN_KEY
from tests.support.in_process import running_ledger
from tests.support.postgres import sql

MARKUP = "<img src=x>\"'><b>{{7*7}}</b>"


def is_turned_away(response):
    return response.status_code == 303 and response.headers["location"].startswith("/console/sign-in")


async def test_a_session_holds_on_every_instance_and_dies_with_its_key(ledger, settings, visitor, database_url):
    secret, agent = await key_for(ledger, "agent-1", "support"), await visitor()
    assert (await agent.get("/console/charges?q=a+b")).headers["location"] == (
        "/console/sign-in?next=%2Fconsole%2Fcharges%3Fq%3Da%2Bb"
    )
    assert (await agent.sign_in("olk_wrong")).status_code == 401
    assert (await agent.sign_in(await key_for(ledger, "shop", "app"))).status_code == 403
    assert not agent.cookies

    signed_in = await agent.sign_in(f" {secret} ", next="/console/charges?q=a+b")
    cookie = signed_in.headers["set-cookie"]
    assert signed_in.headers["location"] == "/console/charges?q=a+b"
    assert set(cookie.split("; ")[1:]) == {"HttpOnly", "Path=/console", "SameSite=lax"}
    assert secret not in cookie
    assert next(iter(agent.cookies.values())) not in str(sql(database_url, "SELECT * FROM console_tokens"))
    assert (await agent.get("/v1/charges", headers={"Cookie": cookie})).status_code == 401

    admin = await visitor()
    for outside in ("//example.com", "https://example.com/console", "/consoles", "/console/\r\nX: y"):
        assert (await admin.sign_in(ADMIN_KEY, next=outside)).headers["location"] == "/console"
    behind_tls = await (await visitor()).post(
        "/console/sign-in", data={"key": secret}, headers={"X-Forwarded-Proto": "https"}
    )
    assert "Secure" in behind_tls.headers["set-cookie"].split("; ")

    rotated = settings | {"admin_key": "another-admin-key"}
    async with running_ledger(rotated, roles=()) as other, Visitor(other) as there:
        there.cookies = admin.cookies
        assert is_turned_away(await there.get("/console"))
        there.cookies = agent.cookies
        assert "agent-1" in (await there.open("/console")).text
        await ledger.services.keys.revoke("admin", "agent-1")
        assert is_turned_away(await there.get("/console"))
        assert is_turned_away(await agent.get("/console"))

    kept = dict(admin.cookies)
    await admin.post("/console/sign-out", data=(await admin.open("/console/pause")).fields)
    admin.cookies = kept
    assert is_turned_away(await admin.get("/console"))

    late = await visitor("agent-2", "support")
    sql(database_url, "UPDATE console_tokens SET expires_at = expires_at - interval '12 hours'")
    assert is_turned_away(await late.get("/console"))


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None)
async def test_a_link_signs_in_once_and_empty_pages_say_what_to_do(ledger, visitor):
    url = await sign_in_link(ledger.services, str(ledger.base_url), "/console/log")
    racers = [await visitor() for _ in range(4)]
    await racers[0].head(url)
    answers = await asyncio.gather(*(racer.get(url) for racer in racers))

    assert sorted(answer.status_code for answer in answers) == [303, 401, 401, 401]
    (admin,) = (racer for racer in racers if racer.cookies)
    assert (await admin.get(url)).headers["location"] == "/console/log"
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


async def test_the_server_enforces_roles_and_refuses_forms_from_elsewhere(ledger, provider, visitor):
    paid, hold = await ledger.charge(), await ledger.charge("order-2", amount=100, capture=False)
    admin, agent, auditor = [await visitor(f"{role}-1", role) for role in ("admin", "support", "auditor")]
    refund, capture = f"/console/charges/{paid['id']}/refund", f"/console/charges/{hold['id']}/capture"
    for_support = [refund, f"/console/charges/{hold['id']}/cancel", f"/console/charges/{paid['id']}/refresh"]
    for_support += ["/console/pause", "/console/cleanups/plan", "/console/cleanups/cln_1/cancel"]
    for_support += ["/console/duplicates/dup_1/dismiss", "/console/reviews/rev_1/resolve"]
    for_admin = [capture, "/console/resume", "/console/flags/provider_timeout", "/console/cleanups/cln_1/apply"]
    fields = (await agent.open(refund)).fields
    head = await ledger.services.store.head()

    for person, paths in ((auditor, for_support + for_admin), (agent, for_admin)):
        own = next(a["value"] for _, a in (await person.open("/console")).elements if a.get("name") == "csrf")
        for path in paths:
            response = await person.post(path, data=fields | {"csrf": own})
            assert (response.status_code, "role may not" in response.text) == (403, True), path
    for person, offered in ((admin, {"refund", "capture", "cancel"}), (agent, {"refund", "cancel"}), (auditor, set())):
        pages = [await person.open(f"/console/charges/{charge['id']}") for charge in (paid, hold)]
        links = " ".join(link for page in pages for link in page.links)
        assert set(re.findall(r"/(refund|capture|cancel)\b", links)) == offered

    assert is_turned_away(await (await visitor()).post(refund, data=fields))
    for person, data, headers in (
        (agent, fields | {"csrf": ""}, {}),
        (agent, fields | {"csrf": "é"}, {}),
        (admin, fields, {}),
        (agent, fields, {"Origin": "http://example.com"}),
        (agent, fields, {"Sec-Fetch-Site": "same-site"}),
    ):
        assert (await person.post(refund, data=data, headers=headers)).status_code == 403
    foreign = await agent.post("/console/sign-in", data={"key": ADMIN_KEY}, headers={"Sec-Fetch-Site": "cross-site"})
    assert foreign.status_code == 403
    assert (await agent.post(refund, data=fields | {"note": "x" * 70_000})).status_code == 413
    assert await ledger.services.store.head() == head

    await admin.act(capture, amount="0,60")
    await ledger.settled(hold["id"])
    assert provider.kept() == {"order-1": 4999, "order-2": 60}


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


async def test_every_page_keeps_markup_as_text_and_survives_bad_parameters(ledger, provider, visitor):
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
        if "/journal" in url:
            continue
        if ".csv" in url:
            assert ",\"'=<img" in response.text
            continue
        page = Document(response.text)
        assert f"Charges are paused. {MARKUP}" in page.text, url
        assert not [tag for tag, given in page.elements if tag == "b" or given.get("src") == "x" or "style" in given]
        assert all(link.startswith(("/console", "#")) for link in page.links)
        waiting += (link for link in page.links if link != "#main")
    assert {"/console/customer", "/console/books/postings", "/console/flags"} <= {path for path, *_ in seen}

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
    for path in ("/nowhere", "/charges/%00", "/customer?id=%00", "/cleanups/%00", "/books/reconciliations/%00"):
        assert (await admin.get(f"/console{path}")).status_code == 404, path
