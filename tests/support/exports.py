"""Rows and files as Stripe's dashboard exports them."""

import csv
from datetime import UTC, datetime, timedelta

from ledger.domain import ids
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.provider_states import OwnershipTag
from ledger.providers.stripe.transport import Request

FRIDAY = datetime(2026, 3, 20, 16, 40, tzinfo=UTC)
USUAL = {
    "id": "ch_1",
    "Created date (UTC)": "2026-03-20 16:40:00",
    "Amount": "49.99",
    "Amount Refunded": "0.00",
    "Currency": "zar",
    "Captured": "true",
    "Description": "",
    "Status": "Paid",
    "Customer ID": "cus_1",
    "Customer Email": "",
    "Invoice ID": "",
    "order_id (metadata)": "",
}


def row(name, seconds=0, amount=4999, currency="ZAR", start=FRIDAY, **fields):
    fields = {"provider_customer": "cus_1"} | fields
    return ExportedCharge(f"ch_{name}", start + timedelta(seconds=seconds), amount, currency, **fields)


def tag_of(ledger_id, reference, customer=None):
    return OwnershipTag(ledger_id, ids.charge_id(ledger_id, reference, 1), reference, 1, customer)


def write_export(path, *rows, without=(), encoding="utf-8", **dialect):
    """Each row gives only the cells in which it differs from the usual."""
    names = [
        name for name in dict.fromkeys([*USUAL, *(name for cells in rows for name in cells)]) if name not in without
    ]
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(USUAL | {"id": f"ch_{number}"} | cells for number, cells in enumerate(rows, 1))
    return path


def pay_elsewhere(provider, order_id, amount=4999, customer="cus_1", currency="zar"):
    """A payment that other code makes. Returns the id of the provider's charge."""
    params = {"amount": amount, "currency": currency, "payment_method": "pm_card_visa", "confirm": "true"}
    provider.serve(
        Request("POST", "/v1/payment_intents", params | {"customer": customer, "metadata": {"order_id": order_id}})
    )
    return provider.all("charge")[-1]["id"]


def export_of(provider, path, metadata=True, wide=False):
    """The provider's own books, newest first."""
    rows = []
    for charge in reversed(provider.all("charge")):
        intent = provider.books.get("payment_intent", charge["payment_intent"])
        cells = {
            "id": charge["id"],
            "Created date (UTC)": f"{datetime.fromtimestamp(charge['created'], UTC):%Y-%m-%d %H:%M:%S}",
            "Amount": f"{charge['amount'] / 100:.2f}",
            "Amount Refunded": f"{charge['amount_refunded'] / 100:.2f}",
            "Currency": charge["currency"],
            "Status": "Paid" if charge["status"] == "succeeded" else "Failed",
            "Customer ID": intent["customer"] or "",
        }
        cells |= {f"{key} (metadata)": value for key, value in intent["metadata"].items() if metadata}
        rows.append(cells | ({"PaymentIntent ID": intent["id"]} if wide else {}))
    return write_export(path, *rows)
