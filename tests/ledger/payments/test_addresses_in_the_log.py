"""An address or a card number, typed into every field that there is."""

import orjson
import pytest

from ledger.domain import ids, text
from ledger.payments import commands as payments
from ledger.payments import names
from ledger.service import runner as log
from tests.api.workflows.test_erasure import import_export
from tests.support.client import order
from tests.support.dashboard import dashboard  # noqa: F401
from tests.support.postgres import everything_in
from tests.support.running import reconciled

ANN, CARD = "ann.k@example.com", "4000 0566 5566 5556"
EXPORT = f"""id,Created date (UTC),Amount,Currency,Status,Customer ID,Description,order_id (metadata)
ch_1,2025-03-01 10:00:00,10.00,zar,Paid,cus_1,{ANN} paid with {CARD},may-{ANN}
ch_2,2025-03-01 10:00:30,10.00,zar,Paid,cus_1,{ANN} paid with {CARD},may-{ANN}
"""


async def found(ledger, **query):
    return [charge["id"] for charge in (await ledger.read("/v1/charges", **query))["data"]]


async def test_nothing_typed_into_a_request_leaves_the_address_behind(ledger, provider, database_url):
    request = order(
        customer=ANN,
        email=ANN,
        description=f"{ANN}, card {CARD}",
        metadata={"buyer": ANN, ANN: "x", "long order": "4242424242424242"},
        statement_descriptor_suffix=ANN,
        return_url="https://shop.example/done?email=ann.k%40example.com",
    )
    first = await ledger.command("/v1/charges", request, key=f"buy-{ANN}")
    charge = await ledger.settled(first.json()["id"])
    refunds = f"/v1/charges/{charge['id']}/refunds"
    refund = await ledger.do(refunds, {"amount": 100, "note": f"{ANN} {CARD}"}, key=f"refund-{ANN}")
    await ledger.settled(refund["id"])

    assert (charge["status"], first.json()["description"]) == ("succeeded", "[email], card [card 5556]")
    assert (charge["metadata"]["buyer"], charge["metadata"]["long order"]) == ("[email]", "4242424242424242")
    assert (refund["id"], refund["note"]) == (ids.keyed_refund_id(charge["id"], f"refund-{ANN}"), "[email] [card 5556]")
    again = await ledger.command("/v1/charges", request, key=f"buy-{ANN}")
    assert (again.text, again.headers["Idempotent-Replayed"]) == (first.text, "true")
    for status, changes, key in (
        (422, {"amount": 100}, f"buy-{ANN}"),
        (200, {}, None),
        (409, {"customer": "b@c.de"}, None),
    ):
        assert (await ledger.command("/v1/charges", request | changes, key)).status_code == status
    assert await found(ledger, customer=ANN) == await found(ledger, q=ANN) == [charge["id"]]
    assert (await ledger.read(f"/v1/customers/{ANN}"))["balances"][0]["net"] == 4899

    assert (await ledger.do("/v1/erasures", {"customer": ANN, "reason": f"{ANN} asked"}))["addresses"] == 1
    held = everything_in(database_url) + (await ledger.get("/v1/export")).text
    assert ("ann.k" in held, "0566 5566" in held) == (False, False)


async def test_a_new_reference_that_holds_an_address_is_refused(ledger, provider):
    charge = await ledger.charge()
    for path, body in (
        ("/v1/charges", order(f"may-{ANN}")),
        (f"/v1/charges/{charge['id']}/refunds", {"reference": ANN}),
    ):
        refused = await ledger.command(path, body)
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, "reference")
        assert "ann.k" not in refused.text
    assert provider.kept() == {"order-1": 4999}


async def test_other_codes_payments_are_stored_masked_and_found_by_their_reference(
    ledger,
    dashboard,  # noqa: F811
    database_url,
    cli,
):
    await import_export(ledger, EXPORT)
    dashboard.charge(metadata={"order_id": f"may-{ANN}"}, description=f"{ANN} paid with {CARD}")
    await reconciled(ledger, adopt=True)

    charges = (await ledger.read("/v1/charges", reference=f"may-{ANN}"))["data"]
    assert [charge["description"] for charge in charges] == ["[email] paid with [card 5556]"] * 3
    assert len(await found(ledger, q=f"may-{ANN}")) == 3
    assert (await ledger.read(f"/v1/references/may-{ANN}"))["state"] == "paid"
    assert (await cli("show", f"may-{ANN}", "--json")).json()["reference"] == charges[0]["reference"]
    held = everything_in(database_url)
    assert ("ann.k" in held, "0566 5566" in held) == (False, False)


@pytest.fixture
async def as_format_1(ledger, monkeypatch):
    """It stored keys, references and the customers that it did not recognise as they came."""
    request = order(f"may-{ANN}", customer="ann=@example.com")
    with monkeypatch.context() as old:
        for module in (text, log, names, payments):
            old.setattr(module, "holds_email", lambda _: False)
        first = await ledger.command("/v1/charges", request, key=f"buy-{ANN}")
        refunds = f"/v1/charges/{(await ledger.settled(first.json()['id']))['id']}/refunds"
        refund = await ledger.do(refunds, {"amount": 100, "reference": ANN}, key=f"refund-{ANN}")
        await ledger.settled(refund["id"])
        await import_export(ledger, EXPORT.replace("may-", "june-"))
    return request, first, refunds, refund


async def test_what_format_1_stored_is_still_found_and_replayed(as_format_1, ledger, provider):
    request, first, refunds, refund = as_format_1
    head = await ledger.services.store.head()

    assert (await ledger.command("/v1/charges", request, key=f"buy-{ANN}")).text == first.text
    assert (await ledger.command("/v1/charges", order("other"), key=f"buy-{ANN}")).status_code == 422
    assert (await ledger.command("/v1/charges", request)).status_code == 200
    assert (await ledger.do(refunds, {"amount": 100, "reference": ANN}))["id"] == refund["id"]
    assert await ledger.do(refunds, {"amount": 100, "reference": ANN}, key=f"refund-{ANN}") == refund
    for query in ({"reference": f"may-{ANN}"}, {"q": f"may-{ANN}"}, {"customer": request["customer"]}):
        assert await found(ledger, **query) == [first.json()["id"]]
    assert (await ledger.services.store.head(), provider.kept()) == (head, {f"may-{ANN}": 4899})

    await import_export(ledger, EXPORT.replace("may-", "june-").replace("ch_2", "ch_3"))
    stream = await ledger.services.store.read_stream(f"payment:june-{ANN}")
    assert [orjson.loads(event.data)["provider_charge_id"] for event in stream] == ["ch_1", "ch_2", "ch_3"]


async def test_an_exports_invoice_and_a_batchs_key_leave_no_address_behind(ledger, database_url):
    header = "id,Created date (UTC),Amount,Currency,Status,Invoice ID"
    await import_export(ledger, f"{header}\nch_1,2025-03-01 10:00:00,10.00,zar,Paid,may-{ANN}\n")
    batch = {"charges": [order(customer=ANN, idempotency_key=f"buy-{ANN}")]}
    (first,), (again,) = [(await ledger.do("/v1/charges/batch", batch))["data"] for _ in range(2)]

    assert (first["status"], again["replayed"], again["body"]) == (202, True, first["body"])
    assert "ann.k" not in everything_in(database_url)
