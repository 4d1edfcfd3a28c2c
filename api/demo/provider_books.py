"""What the sandbox holds. Neither side is judged by its own records."""

import csv
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from api.cli.output import print_table
from api.demo.orders import CURRENCY, DemoOrder, Side, orders_of
from api.presenting.display import money
from ledger.domain.money import major_units
from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.transport import Json


def charges_for(books: Books, order: DemoOrder) -> list[Json]:
    charges = books.objects.newest_first("charge")
    return [charge for charge in charges if charge["payment_method"] == order.card and charge["amount_captured"]]


def print_books(books: Books) -> None:
    rows = (
        (
            direct.number,
            money(direct.amount, CURRENCY),
            _summary(charges_for(books, direct)),
            _summary(charges_for(books, guarded)),
        )
        for direct, guarded in zip(orders_of("direct"), orders_of("guarded"), strict=True)
    )
    print_table(("Order", "Price", "Straight at the provider", "Through the guard"), rows, numbers=("Price",))


def overcharged(books: Books, side: Side) -> int:
    return sum(_kept(charges_for(books, order)) - order.amount for order in orders_of(side))


def write_export(books: Books, path: Path) -> None:
    """As Stripe's dashboard would export every payment."""
    rows = [
        {
            "id": charge["id"],
            "Created date (UTC)": f"{datetime.fromtimestamp(charge['created'], UTC):%Y-%m-%d %H:%M:%S}",
            "Amount": major_units(charge["amount"], CURRENCY),
            "Amount Refunded": major_units(charge["amount_refunded"], CURRENCY),
            "Currency": charge["currency"],
            "Status": "Paid" if charge["paid"] else "Failed",
            "Customer Email": charge["receipt_email"],
            "order_id (metadata)": charge["metadata"].get("order_id"),
        }
        for charge in books.objects.newest_first("charge")
    ]
    with path.open("w", newline="") as file:
        export = csv.DictWriter(file, rows[0])
        export.writeheader()
        export.writerows(rows)


def _summary(charges: Sequence[Json]) -> str:
    standing = sum(not charge["refunded"] for charge in charges)
    refunded = f", {len(charges) - standing} refunded" if standing < len(charges) else ""
    return f"paid {({1: 'once', 2: 'TWICE'}).get(standing, f'{standing} TIMES')}{refunded}"


def _kept(charges: Sequence[Json]) -> int:
    return sum(charge["amount_captured"] - charge["amount_refunded"] for charge in charges)
