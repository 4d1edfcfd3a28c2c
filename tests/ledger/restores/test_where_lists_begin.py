import math
import time

import pytest

from ledger.domain.observe.adoption import ObservedPayment
from ledger.payments.recording import record_observed
from ledger.providers.stripe.reading import read_intent
from ledger.providers.stripe.transport import Request
from tests.ledger.restores.steps import pretend_restart
from tests.support.client import order
from tests.support.dashboard import Dashboard
from tests.support.in_process import running_ledger
from tests.support.waiting import eventually


async def test_by_the_providers_clock_before_the_oldest_create_in_doubt(settings, provider, copy_database):
    def put_provider_clock_back(days):
        provider.books.clock = lambda: time.time() - days * 86_400

    def post(path, **params):
        reply = provider.serve(Request("POST", f"/v1/payment_intents{path}", params)).reply
        assert reply.status == 200, reply.body
        return reply.body

    async with running_ledger(settings) as ledger:
        put_provider_clock_back(days=30)
        await ledger.charge("long before")
        put_provider_clock_back(days=20)
        await ledger.charge("before")
        provider.upset("POST /v1/payment_intents", times=math.inf, mishap="answer_lost")
        in_doubt = await ledger.do("/v1/charges", order("in doubt", capture=False))
        await eventually(lambda: len(provider.all("payment_intent")) == 3)
        put_provider_clock_back(days=19.9)
        later = post("", amount=700, currency="zar", payment_method="pm_card_visa", confirm=True, off_session=True)
        await record_observed(ledger.services.log, "clerk", ObservedPayment(read_intent(later)))
    restored = copy_database()
    post(f"/{provider.all('payment_intent')[2]['id']}/confirm", off_session=True)  # as the lost log went on to

    async with running_ledger(restored, roles=()) as ledger:
        await ledger.services.catch_up()
        assert (await ledger.read(f"/v1/charges/{in_doubt['id']}"))["status"] == "authorized"
    since = min(int(call.params["created"]["gte"]) for call in provider.calls if "created" in call.params)
    assert 0 < provider.all("charge")[1]["created"] - since < 60


@pytest.mark.parametrize("has_charged", [True, False])
async def test_not_years_back_after_an_import_of_old_payments(settings, provider, monkeypatch, has_charged):
    monkeypatch.setattr("ledger.restores.catching_up._LAST_PAID", 1)
    async with running_ledger(settings) as ledger:
        if has_charged:
            await ledger.charge()
        old = Dashboard(provider).charge(at="2020-01-01T00:00:00Z")
        await record_observed(ledger.services.log, "clerk", ObservedPayment(read_intent(old)))
        pretend_restart(settings["database_url"])
        await ledger.services.catch_up()
    since = min(int(call.params["created"]["gte"]) for call in provider.calls if "created" in call.params)
    assert 0 < time.time() - since < (600 if has_charged else 2 * 86_400)
