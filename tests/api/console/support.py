"""The console over plain HTTP, as a browser with no script would use it."""

from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import httpx

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from ledger.providers.stripe.sandbox import intents
from tests.support.waiting import PATIENCE_SECONDS


class Document(HTMLParser):
    """A page's text and elements, and the fields that its main form would send as it stands."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.fields, self._words, self._in_main, self._select = [], {}, [], False, None
        self.feed(html)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        self._in_main |= tag == "main"
        if not self._in_main:
            return
        if tag == "select":
            self._select = attributes["name"]
        elif tag == "option" and (self._select not in self.fields or "selected" in attributes):
            self.fields[self._select] = attributes["value"]
        elif tag == "input" and attributes["type"] not in ("radio", "checkbox"):
            self.fields[attributes["name"]] = attributes.get("value", "")
        elif tag == "input" and "checked" in attributes:
            self.fields.setdefault(attributes["name"], []).append(attributes["value"])

    def handle_data(self, data):
        self._words.append(data)

    @property
    def links(self):
        return [attributes["href"] for tag, attributes in self.elements if tag == "a"]

    def link_to(self, part):
        return next(link for link in self.links if part in link)


class Visitor(httpx.AsyncClient):
    def __init__(self, ledger):
        super().__init__(base_url=ledger.base_url, timeout=PATIENCE_SECONDS, trust_env=False, verify=False)

    async def sign_in(self, secret, **fields):
        return await self.post("/console/sign-in", data={"key": secret, **fields})

    async def open(self, url, **query):
        response = await self.get(url, params=query or None, follow_redirects=True)
        assert response.status_code == 200, Document(response.text).text
        assert "/sign-in" not in response.url.path
        return Document(response.text)

    async def fill(self, url, **typed):
        """Opens a form, and returns a function that sends it."""
        fields = (await self.open(url)).fields | typed
        return lambda **changes: self.post(url.partition("?")[0], data=fields | changes)

    async def act(self, url, **typed):
        """The URL that an accepted form leads to."""
        response = await (await self.fill(url, **typed))()
        assert response.status_code == 303, Document(response.text).text
        return response.headers["location"]


def is_turned_away(response):
    return response.status_code == 303 and response.headers["location"].startswith("/console/sign-in")


async def key_for(ledger, name, role, **terms):
    return (await ledger.services.keys.create("admin", name, role, **terms))[1]


async def pay_elsewhere(ledger, provider, *references, **fields):
    """Other code charges these references, and its export is imported."""
    rows = []
    for number, reference in enumerate(references):
        params = {"amount": 1999, "currency": "zar", "payment_method": "pm_card_visa", "confirm": True}
        intent = intents.create(provider.books, params | {"metadata": {"order_id": reference}})
        made = datetime.now(UTC) - timedelta(seconds=len(references) - number)
        charge_id = provider.books.get("payment_intent", intent["id"])["latest_charge"]
        rows.append(ExportedCharge(charge_id, made, 1999, "ZAR", reference=reference, **fields))
    await import_charges(ledger.services.log, "admin", rows)
