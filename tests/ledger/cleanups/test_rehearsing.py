"""A real export, cleaned up on a sandbox ledger."""

from datetime import timedelta

import pytest

from api.settings import Settings
from api.wiring import open_services
from tests.support.damage import applied, bring_in, outcomes
from tests.support.exports import FRIDAY, row
from tests.support.in_process import running_ledger

LATER = FRIDAY + timedelta(hours=5)


def pair(name, **second):
    own = {"reference": name, "provider_customer": f"cus_{name}", "email": f"{name}@example.com"}
    shared = own | {field: second[field] for field in second.keys() & {"amount", "currency"}}
    return [row(f"{name}1", **shared), row(f"{name}2", 5, **own | second)]


def export():
    plain, intent_only, debit = pair("plain"), pair("intent"), pair("debit")
    return [
        *plain,
        *pair("part", refunded=1000, refunded_at=LATER),
        *pair("both", payment_id="pi_both2"),
        *pair("krona", amount=500, currency="ISK"),
        *(each._replace(id=f"pi_{n}", payment_id=f"pi_{n}") for n, each in enumerate(intent_only)),
        *(each._replace(id=f"py_{n}", payment_id=f"pi_debit{n}") for n, each in enumerate(debit)),
        row("lost", amount=700, disputed=700, dispute_status="lost", disputed_at=LATER),
        row("untouched", amount=800),
    ]


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None, stripe_webhook_secret=None)
async def test_charges_imported_before_the_first_start_are_refunded_and_still_reconcile(mailbox, settings, cli):
    async with open_services(Settings(_env_file=None, **settings), create=True) as services:
        await bring_in(services, export())

    async with running_ledger(settings) as ledger:
        done = await applied(ledger, await ledger.do("/v1/cleanups", {}))
        names = ("plain", "part", "both", "krona", "intent", "debit")
        assert outcomes(done) == dict.fromkeys(names, ("refunded", None))

        reconciled = await cli("reconcile", "--from", f"{FRIDAY - timedelta(days=1):%Y-%m-%d}", "--json")
        assert (reconciled.code, reconciled.json()["differences"]) == (0, 0), reconciled.out
        kept = {"zar": 5 * 4999 + 800, "isk": 50000}
        assert ledger.services.sandbox.books.balance() == kept
        assert (await ledger.balances())["provider:stripe"] == kept["zar"]

    assert {message["To"] for message in mailbox.messages} == {f"{name}@example.com" for name in names}
    assert mailbox.envelopes == [["help@shop.example"]] * len(names)
