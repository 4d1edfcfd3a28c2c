"""The shop's own records, in SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict

CLUB_PRICE = 24900

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    reference TEXT PRIMARY KEY, customer TEXT, amount INTEGER, currency TEXT, preorder INTEGER,
    payment TEXT, charge TEXT, shipped INTEGER
);
CREATE TABLE IF NOT EXISTS members (customer TEXT PRIMARY KEY, provider_customer TEXT, payment_method TEXT);
"""
_ROW = "INTO orders VALUES (:reference, :customer, :amount, :currency, :preorder, :payment, :charge, :shipped)"


class Terms(TypedDict):
    reference: str
    amount: int
    currency: str
    customer: str


class SavedCard(TypedDict):
    provider_customer: str
    payment_method: str


@dataclass
class Order:
    reference: str
    customer: str
    amount: int
    currency: str = "ZAR"
    preorder: bool = False  # the card is only held until the goods are in stock
    payment: str = "new"  # and later the state of the ledger's last outcome
    charge: str | None = None  # the one that paid for the parcel
    shipped: int = 0  # parcels sent

    @property
    def terms(self) -> Terms:
        return Terms(reference=self.reference, amount=self.amount, currency=self.currency, customer=self.customer)

    def ship(self, charge_id: str) -> None:
        """Saved with the payment's state, in one transaction. A warehouse would pick its work from these rows."""
        self.charge, self.shipped = charge_id, self.shipped + 1


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._transaction() as database:
            database.executescript(_SCHEMA)

    def add(self, order: Order) -> None:
        """Leaves an order that exists as it is."""
        with self._transaction() as database:
            database.execute(f"INSERT OR IGNORE {_ROW}", asdict(order))

    def find(self, reference: str) -> Order | None:
        with self._transaction() as database:
            return _read(database, reference)

    @contextmanager
    def locked(self, reference: str) -> Iterator[Order]:
        """Saves the order afterwards. On a database server, this would be SELECT ... FOR UPDATE."""
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            if not (order := _read(database, reference)):
                raise KeyError(reference)
            yield order
            database.execute(f"REPLACE {_ROW}", asdict(order))

    def enrol(self, customer: str, card: SavedCard) -> None:
        """In the coffee club, or with a new card."""
        with self._transaction() as database:
            row = customer, card["provider_customer"], card["payment_method"]
            database.execute("REPLACE INTO members VALUES (?, ?, ?)", row)

    def dues(self, month: str) -> Iterator[tuple[Order, SavedCard]]:
        """Each member's order for the month. The month is in its reference, so there can be only one."""
        with self._transaction() as database:
            members = database.execute("SELECT * FROM members").fetchall()
        for customer, provider_customer, payment_method in members:
            self.add(new := Order(f"club-{month}-{customer}", customer, CLUB_PRICE))
            card = SavedCard(provider_customer=provider_customer, payment_method=payment_method)
            yield self.find(new.reference) or new, card

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
            yield database


def _read(database: sqlite3.Connection, reference: str) -> Order | None:
    row = database.execute("SELECT * FROM orders WHERE reference = ?", [reference]).fetchone()
    if row is None:
        return None
    order = Order(*row)
    order.preorder = bool(order.preorder)  # SQLite has no booleans
    return order
