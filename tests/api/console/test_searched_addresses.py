from urllib.parse import unquote

from api.console.request import PAGE_SIZE
from tests.api.console.support import Document, pay_elsewhere

ADDRESS = "thandi@example.com"


def holds_it(*urls):
    return "thandi" in unquote(unquote(" ".join(urls)))


async def test_a_searched_address_is_in_no_url_that_the_console_makes(ledger, provider, visitor):
    await pay_elsewhere(ledger, provider, *(f"order-{n}" for n in range(PAGE_SIZE + 1)), email=ADDRESS)
    await ledger.charge("someone-else")
    agent = await visitor("agent-1", "support")
    log = await agent.open("/console/log")
    assert {form.get("method") for tag, form in log.elements if tag == "form"} == {"post"}

    sent = await agent.post("/console/charges", data={"csrf": log.fields["csrf"], "q": f"{ADDRESS} 19.99"})
    first = await agent.open(url := sent.headers["location"])
    second = await agent.open(first.link_to("cursor="))

    assert f"{ADDRESS} as email" in first.text
    assert ("order-0" in second.text, "someone-else" in first.text + second.text) == (True, False)
    assert not holds_it(url, *first.links, *second.links)
    bad_filter = await agent.act("/console/log", about=ADDRESS, to="no time")
    to_mend = Document((await agent.get(bad_filter)).text).fields
    assert (to_mend["to"], holds_it(bad_filter, *to_mend.values())) == ("no time", False)
    for person in (agent, await visitor()):
        typed_into_the_bar = await person.get("/console/charges", params={"q": ADDRESS})
        assert not holds_it(typed_into_the_bar.headers["location"])

    elsewhere = await (await visitor("agent-2", "support")).get(url)
    assert (elsewhere.status_code, "Search again" in Document(elsewhere.text).text) == (404, True)
    plain = await agent.post("/console/charges", data=log.fields | {"q": "order 7"})
    assert plain.headers["location"] == "/console/charges?q=order+7"
