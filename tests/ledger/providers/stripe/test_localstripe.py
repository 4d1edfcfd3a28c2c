"""The adapter against `localstripe`, someone else's reading of Stripe's wire format.

It refuses parameters that it does not know, so those in `UNKNOWN_TO_LOCALSTRIPE` are dropped before it sees them,
once they have been checked against Stripe's definitions. It also ignores idempotency keys, so nothing here
checks repeats.
"""

import warnings

import pytest
from aiohttp import web

from ledger.providers.stripe.client import StripeTransport
from tests.support.in_process import running_ledger

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from localstripe import resources, server

UNKNOWN_TO_LOCALSTRIPE = {"automatic_payment_methods", "description", "off_session", "reason"}


@pytest.fixture
async def localstripe(monkeypatch, check_against_spec):
    """Its own launcher would listen on every interface, and keep its books in a shared file."""
    decode, send = server.unflatten_data, StripeTransport.send

    def checked(transport, request, *more):
        check_against_spec(request)
        return send(transport, request, *more)

    def known_parameters(form):
        return {name: value for name, value in decode(form).items() if name not in UNKNOWN_TO_LOCALSTRIPE}

    monkeypatch.setattr(StripeTransport, "send", checked)
    monkeypatch.setattr(server, "unflatten_data", known_parameters)
    monkeypatch.setattr(resources.Store, "dump_to_disk", lambda _: None)
    runner = web.AppRunner(server.app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()
    resources.store.clear()


def books(kind):
    return [item for name, item in resources.store.items() if name.startswith(f"{kind}:")]


async def test_charges_declines_holds_and_refunds_work_against_another_implementation(settings, localstripe):
    async with running_ledger(settings | {"stripe_api_base": localstripe}) as ledger:
        paid = await ledger.charge("paid", description="Two mugs", metadata={"basket": "a&b"})
        refunds = [await ledger.refund(paid["id"], amount=1000, reason="duplicate"), await ledger.refund(paid["id"])]
        declined = await ledger.charge("declined", payment_method="pm_card_chargeCustomerFail")
        unknown_card = await ledger.charge("unknown-card", payment_method="pm_nobody")
        holds = [await ledger.charge(reference, capture=False) for reference in ("taken", "released")]
        for hold, verb in zip(holds, ("capture", "cancel"), strict=True):
            await ledger.do(f"/v1/charges/{hold['id']}/{verb}")
        ends = [await ledger.settled(hold["id"]) for hold in holds]
        balances = await ledger.balances()

    statuses = [part["status"] for part in (paid, *refunds, declined, unknown_card, *holds, *ends)]
    assert statuses == [*["succeeded"] * 3, "failed", "failed", "authorized", "authorized", "succeeded", "canceled"]
    assert declined["failure"]["code"] == "card_declined"
    intents = {intent.metadata["onceledger_reference"]: intent for intent in books("payment_intent")}
    assert {reference: intent.status for reference, intent in intents.items()} == {
        "paid": "succeeded",
        "declined": "canceled",
        "taken": "succeeded",
        "released": "canceled",
    }
    sent = intents["paid"]
    assert (sent.amount, sent.currency, sent.metadata["basket"]) == (4999, "zar", "a&b")
    assert [refund.amount for refund in books("refund")] == [1000, 3999]
    assert balances == {"provider:stripe": 4999, "sales": -9998, "refunds": 4999}
