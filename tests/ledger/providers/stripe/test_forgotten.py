"""Finding the intent that a charge's key was first used for."""

from ledger.providers.stripe import params
from ledger.providers.stripe.adapter import Stripe
from tests.ledger.domain.given import CHARGE, LEDGER, NOW, given, requested

HOUR = 3600


class Direct:
    def __init__(self, provider):
        self.provider = provider

    async def send(self, request, timeout_seconds, permit=None):
        return self.provider.serve(request).reply


async def test_the_list_ends_a_day_before_the_charges_earliest_intent(provider, dashboard):
    def at(hours_ago):
        provider.books.clock = lambda: NOW.timestamp() - hours_ago * HOUR

    def other_trade(hours_ago, count):
        at(hours_ago)
        for _ in range(count):
            dashboard.post("payment_intents", amount=500, currency="usd")

    def forgotten(hours_ago, *renewed_keys):
        at(hours_ago)
        charge = given(requested(amount=700)).charge(CHARGE)._replace(renewed_keys=renewed_keys)
        return provider.serve(params.create(charge, LEDGER)).reply.body["id"]

    other_trade(100, 400)
    earlier = forgotten(22, "create")
    other_trade(10, 120)
    later = forgotten(2)
    provider.calls.clear()

    found = await Stripe(Direct(provider), LEDGER).create(given(requested()).charge(CHARGE), 5)

    assert [report.payment_id for report in found.reports] == [earlier, later]
    assert [call.method for call in provider.calls] == ["POST", "GET", "GET"]
