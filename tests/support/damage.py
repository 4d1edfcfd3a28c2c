"""Double charges, as other code makes them at the provider and an import brings them in."""

from datetime import UTC, datetime, timedelta

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from ledger.providers.stripe.transport import Request

FRIDAY = datetime(2025, 6, 13, 16, 40, tzinfo=UTC)
PRICE = 4999


def at_provider(provider, path, **params):
    reply = provider.serve(Request("POST", path, params)).reply
    assert reply.status == 200, reply.body
    return reply.body


def charged(provider, reference, times=2, card="visa", amount=PRICE, currency="ZAR", start=0, **row):
    """Export rows for one order that was charged `times` over, a minute apart, to a customer of its own."""
    row = {"provider_customer": f"cus_{reference}", "email": f"{reference}@example.com", "last4": "4242"} | row
    rows = []
    for minute in range(start, start + times):
        intent = at_provider(
            provider,
            "/v1/payment_intents",
            amount=amount,
            currency=currency.lower(),
            payment_method=f"pm_card_{card}",
            metadata={"order_id": reference},
        )
        intent = at_provider(provider, f"/v1/payment_intents/{intent['id']}/confirm")
        charge = intent["latest_charge"]
        charge_id = charge if isinstance(charge, str) else charge["id"]
        made_at = FRIDAY + timedelta(minutes=minute)
        rows.append(ExportedCharge(charge_id, made_at, amount, currency, reference=reference, **row))
    return rows


async def bring_in(services, *orders):
    await import_charges(services.log, "importer", [row for rows in orders for row in rows])


async def our_id(ledger, row):
    return (await ledger.services.log.find(row.id))[1].id


async def applied(client, plan):
    """The cleanup, once it is done."""
    await client.do(f"/v1/cleanups/{plan['id']}/apply")
    return await client.until(f"/v1/cleanups/{plan['id']}", lambda cleanup: cleanup["status"] == "done")


def outcomes(cleanup):
    return {
        item["duplicate"]["reference"]: (item["outcome"], item["reason"] and item["reason"]["code"])
        for item in cleanup["items"]
    }
