import re

import pytest

from api.console.app import _PAGES
from tests.api.console.support import is_turned_away
from tests.support.client import ADMIN_KEY

SEARCHES = ("/orders", "/charges", "/refunds", "/disputes", "/log")
FOR_SUPPORT = {
    *("/charges/x/refund", "/charges/x/cancel", "/charges/x/refresh", "/reviews/x/resolve", "/pause"),
    *("/cleanups/plan", "/cleanups/x/cancel", "/duplicates/x/dismiss", "/duplicates/x/undismiss"),
}


def routes(method):
    """With something in the place of each id."""
    paths = (route.path for page in _PAGES for route in page.router.routes if method in route.methods)
    return {re.sub(r"{\w+}", "x", path).removeprefix("/console") for path in paths}


async def test_every_route_but_signing_in_needs_a_session(visitor):
    stranger = await visitor()
    for method in ("GET", "POST"):
        for path in routes(method) - {"/sign-in", "/link/x"}:
            assert is_turned_away(await stranger.request(method, f"/console{path}")), path


@pytest.mark.parametrize(("role", "allowed"), [("auditor", set()), ("support", FOR_SUPPORT)])
async def test_an_action_and_its_form_are_only_for_the_roles_that_may_take_it(visitor, role, allowed):
    person = await visitor("pat", role)
    csrf = next(given["value"] for _, given in (await person.open("/console")).elements if given.get("name") == "csrf")

    for path in routes("POST") - {"/sign-in", "/sign-out", *SEARCHES}:
        answers = [await person.post(f"/console{path}", data={"csrf": csrf})]
        answers += [await person.get(f"/console{path}")] if path in routes("GET") else []
        for answer in answers:
            is_refused = answer.status_code == 403 and "role may not" in answer.text
            assert is_refused == (path not in allowed), path


async def test_a_charge_offers_each_role_only_what_it_may_do(ledger, visitor):
    paid, hold = await ledger.charge(), await ledger.charge("order-2", amount=100, capture=False)

    for role, offered in (
        ("admin", {"refund", "capture", "cancel"}),
        ("support", {"refund", "cancel"}),
        ("auditor", set()),
    ):
        person = await visitor(f"{role}-1", role)
        pages = [await person.open(f"/console/charges/{charge['id']}") for charge in (paid, hold)]
        links = " ".join(link for page in pages for link in page.links)
        assert set(re.findall(r"/(refund|capture|cancel)\b", links)) == offered


async def test_a_form_from_another_site_or_session_does_nothing(ledger, visitor):
    admin, agent = await visitor("lead", "admin"), await visitor("agent-1", "support")
    refund = f"/console/charges/{(await ledger.charge())['id']}/refund"
    fields, head = (await agent.open(refund)).fields, await ledger.services.store.head()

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
    assert await ledger.services.store.head() == head


async def test_a_form_that_is_too_large_is_refused(visitor):
    send = await (await visitor("agent-1", "support")).fill("/console/pause")

    assert (await send(reason="x" * 70_000)).status_code == 413
