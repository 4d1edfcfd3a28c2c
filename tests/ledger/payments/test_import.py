import asyncio

import pytest
from sqlalchemy import select

from ledger.domain.refusals import Refusal
from ledger.payments.importing import MAX_CHARGES_PER_REFERENCE, import_charges
from ledger.processor.inbox import adoption_by_metadata
from ledger.providers.stripe.export.reader import Export
from ledger.providers.stripe.reading import read_intent
from ledger.store.tables import payers
from tests.support.client import order
from tests.support.exports import export_of, pay_elsewhere, row, tag_of, write_export
from tests.support.waiting import eventually


async def take(ledger, rows, dry_run=False):
    """How many were imported, updated and unchanged."""
    rows = rows if isinstance(rows, list) else Export(rows).charges()
    result = await import_charges(ledger.services.log, "operator-1", rows, dry_run)
    return result.imported, result.updated, result.unchanged


HISTORY = [row("a", reference="order-1", refunded=999), row("b", 1), row("c", 2, reference="order-1")]


async def test_a_dry_run_counts_and_writes_nothing(ledger):
    head = await ledger.services.store.head()

    assert await take(ledger, HISTORY, dry_run=True) == (3, 0, 0)
    assert await ledger.services.store.head() == head


async def test_history_is_recorded_once_however_often_it_is_imported(ledger, provider):
    later = [HISTORY[0]._replace(refunded=1999), HISTORY[1], row("d", 3)]

    assert sorted(await asyncio.gather(take(ledger, HISTORY), take(ledger, HISTORY))) == [(0, 0, 3), (3, 0, 0)]
    assert await take(ledger, later) == (1, 1, 1)
    assert await take(ledger, HISTORY) == (0, 0, 3)

    assert await ledger.balances() == {"provider:stripe": 4 * 4999 - 1999, "sales": -4 * 4999, "refunds": 1999}
    oldest = (await ledger.read("/v1/charges"))["data"][-1]
    assert (oldest["provider_charge_id"], oldest["created_at"]) == ("ch_a", "2026-03-20T16:40:00Z")
    assert provider.calls == []


async def test_an_import_protects_only_the_reference_that_a_charge_first_came_with(ledger):
    await take(ledger, HISTORY)

    assert (await ledger.command("/v1/charges", order("order-1"))).json()["code"] == "reference_in_use"
    renamed = await import_charges(ledger.services.log, "operator-1", [row("b", 1, reference="order-2")])
    assert (renamed.unchanged, renamed.unprotected) == (1, 1)
    tagged = row("b", 1, reference="order-3", tag=tag_of(ledger.services.log.ledger_id, "order-3"))
    assert await take(ledger, [tagged]) == (0, 0, 1)


async def test_a_bad_file_imports_nothing(ledger, tmp_path):
    head = await ledger.services.store.head()

    with pytest.raises(Refusal, match="line 3"):
        await take(ledger, write_export(tmp_path / "bad.csv", {}, {"Amount": "lots"}))
    with pytest.raises(Refusal, match="names no one order"):
        await take(ledger, [row("a"), *(row(n, 1, reference="shop") for n in range(MAX_CHARGES_PER_REFERENCE + 1))])

    assert await ledger.services.store.head() == head


async def test_an_imported_charge_can_be_refunded_and_its_refunded_total_is_not_counted_again(
    ledger, provider, tmp_path
):
    provider_id = pay_elsewhere(provider, "order-1")
    provider.play("refund_in_dashboard", provider_id, 1000)
    await take(ledger, export_of(provider, tmp_path / "first.csv"))
    (charge,) = (await ledger.read("/v1/charges"))["data"]

    await ledger.take_webhooks(provider)
    refund = await ledger.refund(charge["id"], amount=500)

    assert refund["status"] == "succeeded"
    assert await take(ledger, export_of(provider, tmp_path / "later.csv", wide=True)) == (0, 0, 1)
    assert provider.kept() == {"order-1": 3499}
    assert await ledger.balances() == {"provider:stripe": 3499, "sales": -4999, "refunds": 1500}


async def test_the_ledgers_own_charge_is_counted_once_even_while_its_answer_is_unknown(ledger, provider, tmp_path):
    for count, (metadata, wide) in enumerate([(True, False), (False, True), (False, False)], 1):
        held = provider.upset("POST .*/confirm", hold="answer")
        own_card = {"customer": f"c-{count}", "payment_method": f"pm_card_visa_{count}"}
        charge = await ledger.do("/v1/charges", order(f"order-{count}", **own_card))
        await eventually(lambda count=count: len(provider.all("charge")) == count)
        path = export_of(provider, tmp_path / "payments.csv", metadata, wide)

        # A row without the intent's id may be a forgotten payment, even with our metadata, until the answer.
        assert await take(ledger, path) == ((0, 1, count - 1) if wide else (1, 0, count - 1))
        held.release.set()

        assert (await ledger.settled(charge["id"]))["status"] == "succeeded"
        assert await take(ledger, path) == (0, 0, count)
        assert await ledger.balances() == {"provider:stripe": 4999 * count, "sales": -4999 * count}
    assert (await ledger.read("/v1/duplicates"))["data"] == []


async def test_a_dispute_in_an_export_only_moves_forward(ledger):
    opened = row("a", disputed=4999, dispute_status="needs_response")

    await take(ledger, [opened])
    assert (await ledger.balances())["provider:stripe"] == 0

    assert await take(ledger, [opened._replace(dispute_status="won")]) == (0, 1, 0)
    assert await take(ledger, [opened]) == (0, 0, 1)
    assert (await ledger.balances())["provider:stripe"] == 4999


async def test_an_address_stays_out_of_the_log_and_once_erased_does_not_come_back(ledger, tmp_path):
    cells = {"Customer Email": "buyer@example.com", "Description": "For buyer@example.com", "Card Name": "A Buyer"}
    await take(ledger, write_export(tmp_path / "first.csv", cells))
    assert (await ledger.read("/v1/customers/cus_1"))["email"] == "buyer@example.com"

    await ledger.do("/v1/erasures", {"email": "buyer@example.com", "reason": "Asked"})
    later = write_export(tmp_path / "later.csv", cells, {"Customer Email": "Buyer@Example.com"})

    assert await take(ledger, later) == (1, 0, 1)
    assert await ledger.services.database.run(select(payers.c.email)) == [(None,)]
    assert "buyer" not in (await ledger.get("/v1/events")).text.lower()


async def test_placeholders_hold_no_order_invoices_are_kept_and_open_payments_are_no_sales(ledger):
    renewals = [row(n, 31 * 86400 * k, reference="order-1", invoice=f"in_{n}") for k, n in enumerate("ab")]

    assert await take(ledger, [*renewals, row("c", 9, 100, reference="0")]) == (3, 0, 0)
    await take(ledger, [row("d", 9, 200, reference="order-2", state="processing")])

    assert (await ledger.read("/v1/duplicates"))["data"] == []
    assert (await ledger.balances())["sales"] == -2 * 4999 - 100
    assert (await ledger.charge("0"))["status"] == "succeeded"


@pytest.mark.parametrize("told", [{"invoice": "in_1"}, {"payment_details": {"order_reference": "in_1"}}])
def test_adoption_keeps_the_invoice_and_passes_over_a_placeholder(told):
    metadata = {"order_id": "undefined", "reference": "order-1"}
    intent = {"id": "pi_1", "status": "succeeded", "amount": 1, "currency": "usd", "metadata": metadata}

    observed = adoption_by_metadata(None)(read_intent(intent | told))

    assert (observed.reference, observed.report.invoice) == ("order-1", "in_1")


async def test_a_withdrawn_currency_is_read_booked_and_refunded_but_not_charged(ledger, provider, tmp_path):
    pay_elsewhere(provider, "order-1", currency="hrk")
    await take(ledger, export_of(provider, tmp_path / "payments.csv"))
    (charge,) = (await ledger.read("/v1/charges"))["data"]
    period = {"from": "2020-01-01T00:00:00Z", "to": "2040-01-01T00:00:00Z", "currency": "HRK"}

    assert (await ledger.refund(charge["id"], amount=999))["status"] == "succeeded"
    assert provider.kept() == {"order-1": 4000}
    assert '"closing":4000' in (await ledger.get("/v1/statement", params=period)).text
    assert "9.99" in (await ledger.get("/v1/journal", params=period)).text
    assert "withdrawn HRK" in (await ledger.command("/v1/charges", order("order-2", currency="hrk"))).text
