from datetime import datetime

import pytest

from ledger.providers.stripe.transport import Request


class Dashboard:
    """Other code, and people, acting on the provider's account behind the ledger's back."""

    def __init__(self, provider):
        self.provider = provider

    def post(self, path, **params):
        reply = self.provider.serve(Request("POST", f"/v1/{path}", params)).reply
        assert reply.status == 200, reply.body
        return reply.body

    def charge(self, amount=4999, currency="zar", at=None, **params):
        clock = self.provider.books.clock
        if at:
            self.provider.books.clock = datetime.fromisoformat(at).timestamp
        usual = {"payment_method": "pm_card_visa", "confirm": True}
        try:
            return self.post("payment_intents", amount=amount, currency=currency, **usual | params)
        finally:
            self.provider.books.clock = clock

    def balance(self):
        """What the provider holds for the shop, by currency."""
        held = {}
        for entry in self.provider.all("balance_transaction"):
            held[entry["currency"].upper()] = held.get(entry["currency"].upper(), 0) + entry["net"]
        return held


@pytest.fixture
def dashboard(provider):
    return Dashboard(provider)
