import asyncio

from api.console.sessions import sign_in_link
from tests.api.console.support import Visitor, is_turned_away, key_for
from tests.support.client import ADMIN_KEY
from tests.support.in_process import running_ledger
from tests.support.postgres import sql


async def test_only_a_persons_key_signs_in(ledger, visitor):
    agent = await visitor()
    assert (await agent.sign_in("olk_wrong")).status_code == 401
    assert (await agent.sign_in(await key_for(ledger, "shop", "app"))).status_code == 403
    assert not agent.cookies


async def test_the_cookie_holds_no_key_and_opens_only_the_console(ledger, visitor, database_url):
    secret, agent = await key_for(ledger, "agent-1", "support"), await visitor()
    cookie = (await agent.sign_in(f" {secret} ")).headers["set-cookie"]

    assert set(cookie.split("; ")[1:]) == {"HttpOnly", "Path=/console", "SameSite=lax"}
    assert secret not in cookie
    assert next(iter(agent.cookies.values())) not in str(sql(database_url, "SELECT * FROM console_tokens"))
    assert (await agent.get("/v1/charges", headers={"Cookie": cookie})).status_code == 401


async def test_signing_in_leads_back_to_the_page_and_never_out_of_the_console(visitor):
    admin, page = await visitor(), "/console/charges?q=a+b"

    assert (await admin.get(page)).headers["location"] == "/console/sign-in?next=%2Fconsole%2Fcharges%3Fq%3Da%2Bb"
    assert (await admin.sign_in(ADMIN_KEY, next=page)).headers["location"] == page
    for outside in ("//example.com", "https://example.com/console", "/consoles", "/console/\r\nX: y"):
        assert (await admin.sign_in(ADMIN_KEY, next=outside)).headers["location"] == "/console"


async def test_behind_tls_the_cookie_is_secure(visitor):
    behind_tls = await (await visitor()).post(
        "/console/sign-in", data={"key": ADMIN_KEY}, headers={"X-Forwarded-Proto": "https"}
    )
    assert "Secure" in behind_tls.headers["set-cookie"].split("; ")


async def test_a_session_holds_on_every_instance_and_dies_with_its_key(ledger, settings, visitor):
    agent, admin = await visitor("agent-1", "support"), await visitor()
    await admin.sign_in(ADMIN_KEY)

    rotated = settings | {"admin_key": "another-admin-key"}
    async with running_ledger(rotated, roles=()) as other, Visitor(other) as there:
        there.cookies = admin.cookies
        assert is_turned_away(await there.get("/console"))
        there.cookies = agent.cookies
        assert "agent-1" in (await there.open("/console")).text
        await ledger.services.keys.revoke("admin", "agent-1")
        assert is_turned_away(await there.get("/console"))
        assert is_turned_away(await agent.get("/console"))


async def test_signing_out_ends_the_session_on_the_server(visitor):
    admin = await visitor("lead", "admin")
    kept = dict(admin.cookies)
    await admin.post("/console/sign-out", data=(await admin.open("/console/pause")).fields)
    admin.cookies = kept
    assert is_turned_away(await admin.get("/console"))


async def test_a_session_lasts_twelve_hours(visitor, database_url):
    late = await visitor("agent-2", "support")
    sql(database_url, "UPDATE console_tokens SET expires_at = expires_at - interval '12 hours'")
    assert is_turned_away(await late.get("/console"))


async def test_a_link_signs_in_once(ledger, visitor):
    url = await sign_in_link(ledger.services, str(ledger.base_url), "/console/log")
    racers = [await visitor() for _ in range(4)]
    await racers[0].head(url)
    answers = await asyncio.gather(*(racer.get(url) for racer in racers))

    assert sorted(answer.status_code for answer in answers) == [303, 401, 401, 401]
    (admin,) = (racer for racer in racers if racer.cookies)
    assert (await admin.get(url)).headers["location"] == "/console/log"
