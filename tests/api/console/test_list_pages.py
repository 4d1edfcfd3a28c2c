"""The console's lists, and their downloads."""

import csv
import io

from tests.support.steps import told


async def test_a_billing_runs_unpaid_orders_show_their_last_decline_and_download(ledger, visitor):
    await ledger.charge("jan-1", payment_method="pm_card_chargeDeclined", email="zoë@example.com")
    await ledger.charge("jan-1", payment_method="pm_card_chargeDeclinedExpiredCard", email="zoë@example.com")
    await ledger.charge("jan-2")
    await ledger.charge("feb-1", payment_method="pm_card_chargeDeclined")
    auditor = await visitor("auditor-1", "auditor")

    page = await auditor.open(await auditor.act("/console/orders?state=unpaid", prefix="jan-"))
    file = await auditor.get(page.link_to("format=csv"))

    assert "1 order, for ZAR 49.99" in page.text and "jan-1 c-42 2 Expired card" in page.text
    assert "jan-2" not in page.text and "feb-1" not in page.text
    assert file.content.startswith(b"\xef\xbb\xbf")
    (row,) = csv.DictReader(io.StringIO(file.content.decode("utf-8-sig")))
    assert (row["reference"], row["decline_code"], row["email"]) == ("jan-1", "expired_card", "zoë@example.com")


async def test_refunds_and_disputes_are_filtered_by_amounts_as_people_write_them(ledger, provider, visitor):
    charge = await ledger.charge()
    await ledger.refund(charge["id"], amount=1050, on_behalf_of="staff-12")
    await ledger.refund(charge["id"], amount=1049)
    provider.play("open_chargeback", charge["provider_payment_id"])
    await told(ledger, provider, charge)
    auditor = await visitor("auditor-1", "auditor")

    refunds = await auditor.open("/console/refunds", currency="zar", min_amount="10,50")
    disputes = await auditor.open("/console/disputes", status="needs_response")

    assert "1 refund of any status, for ZAR 10.50" in refunds.text and "staff-12, through admin" in refunds.text
    assert "Needs an answer order-1" in disputes.text
    assert (await auditor.get("/console/refunds?min_amount=10")).status_code == 400
    assert "ann" not in await auditor.act("/console/refunds", prefix="ann@example.com")
    by_customer = await auditor.act("/console/refunds", customer="ann@example.com")
    assert "ann" not in by_customer and "No refund matches" in (await auditor.open(by_customer)).text
