"""Finding the header, and the columns by their names: people choose which to export, and in what order."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ledger.providers.stripe.export.other_files import by_header

LINES_SEARCHED = 50
# As many as a spreadsheet holds.
MAX_COLUMNS = 16_384
LONGEST_HEADER = 2**20

_SEPARATORS = ",;\t|"

_NAMES = {
    "id": ("id",),
    "created": ("Created date (UTC)", "Created (UTC)"),
    "amount": ("Amount",),
    "currency": ("Currency",),
    "status": ("Status",),
    "captured": ("Captured",),
    "refunded": ("Amount Refunded",),
    "refunded_at": ("Refunded date (UTC)",),
    "description": ("Description",),
    "provider_customer": ("Customer ID",),
    "email": ("Customer Email",),
    "fingerprint": ("Card Fingerprint",),
    "invoice": ("Invoice ID",),
    "payment_id": ("PaymentIntent ID",),
    "payment_method": ("Card ID",),
    "brand": ("Card Brand",),
    "last4": ("Card Last4",),
    "mode": ("Mode",),
    "disputed": ("Disputed Amount",),
    "dispute_status": ("Dispute Status",),
    "disputed_at": ("Dispute Date (UTC)",),
    "tag_ledger": ("onceledger_ledger (metadata)",),
    "tag_charge": ("onceledger_charge (metadata)",),
    "tag_reference": ("onceledger_reference (metadata)",),
    "tag_attempt": ("onceledger_attempt (metadata)",),
    "tag_customer": ("onceledger_customer (metadata)",),
}
# A copy of the API's charges, as a data warehouse holds them. These count only beside one of `_API_SIGNS`.
_API_NAMES = {
    "created": ("created", "created_at"),
    "amount_captured": ("amount_captured", "amount_received"),
    "provider_customer": ("customer",),
    "email": ("receipt_email", "billing_details_email", "billing_detail_email"),
    "fingerprint": ("payment_method_details_card_fingerprint",),
    "invoice": ("invoice",),
    "payment_id": ("payment_intent",),
    "payment_method": ("payment_method_id", "payment_method"),
    "mode": ("livemode",),
    "was_disputed": ("disputed",),
}
_API_SIGNS = ("created", "created_at", "livemode", "object", "amount_captured", "amount_received")
# Without a status or `Captured`, a decline and its retry would pass for a double charge.
_REQUIRED: tuple[tuple[str, ...], ...] = (("id",), ("created",), ("amount",), ("currency",), ("status", "captured"))

# A row's reference is under the first of these metadata keys that it fills, or else it is the invoice.
_USUAL_KEYS = ("order_id", "reference", "order_reference", "order_ref", "order_number", "order_no", "order")
_MAY_HOLD_A_REFERENCE = re.compile("reference|order|invoice|metadata")


class WrongFile(Exception):
    """Its message follows the file's name."""


class Columns(NamedTuple):
    """`places` gives each field's column, and `references` those in which to look for the reference."""

    line: int
    separator: str
    names: Sequence[str]
    places: dict[str, int]
    references: Sequence[int]
    has_api_names: bool

    def other_references(self) -> list[int]:
        """The columns that are not read, and by their names might hold a reference."""
        read = {*self.places.values(), *self.references}
        return [
            at for at, name in enumerate(self.names) if at not in read and _MAY_HOLD_A_REFERENCE.search(_plain(name))
        ]

    def cautions(self) -> list[str]:
        """What the choice of columns keeps us from knowing."""
        missing = {
            "There is no Dispute Status column, so a disputed charge counts as paid.": (
                "was_disputed" in self.places and "dispute_status" not in self.places
            ),
            "There is no Amount Refunded column, so partial refunds are not seen.": "refunded" not in self.places,
            "There is no Customer ID, Customer Email or Card Fingerprint column, so payers are not known.": (
                self.places.keys().isdisjoint(("provider_customer", "email", "fingerprint", "tag_customer"))
            ),
        }
        return [caution for caution, holds in missing.items() if holds]


def find_columns(lines: Iterable[str], reference_column: str | None, is_text: bool = True) -> Columns:
    """Takes lines up to the header and no further. A title may stand above it."""
    fewest_missing, other = _REQUIRED, None
    for number, line in enumerate(islice(lines, LINES_SEARCHED), 1):
        if max(map(line.count, _SEPARATORS)) >= MAX_COLUMNS or len(line) >= LONGEST_HEADER:
            limits = f"more than {MAX_COLUMNS:,} columns or {LONGEST_HEADER:,} characters"
            raise WrongFile(f"has {limits} in line {number}. Export fewer columns")
        for separator in filter(line.__contains__, _SEPARATORS):
            header = _Header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            has_api_names = bool(header.find(_API_SIGNS))
            tables = (_API_NAMES, _NAMES) if has_api_names else (_NAMES,)
            places = {field: at[0] for table in tables for field, known in table.items() if (at := header.find(known))}
            missing = [fields for fields in _REQUIRED if places.keys().isdisjoint(fields)]
            if not missing:
                names = header.names
                if twice := next((names[at] for at in places.values() if len(header.find([names[at]])) > 1), None):
                    raise WrongFile(f"has two columns named {twice!r}. Remove one")
                references = _references(header, reference_column, places.get("invoice"))
                return Columns(number, separator, names, places, references, has_api_names)
            fewest_missing = min(fewest_missing, tuple(missing), key=len)
            other = other or by_header(header.places.keys())
    wanted = ", ".join(" or ".join(_NAMES[field][0] for field in fields) for fields in fewest_missing)
    advice = ". If it has them, name its encoding, as in --encoding utf-16" if is_text else ""
    raise WrongFile(other or f"is not an export of Stripe payments. Missing columns: {wanted}{advice}")


class _Header:
    def __init__(self, cells: Iterable[str]) -> None:
        self.names = [cell.strip() for cell in cells]
        self.places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(self.names):
            self.places[_plain(name)].append(place)

    def find(self, wanted: Iterable[str]) -> list[int]:
        return [place for name in wanted for place in self.places.get(_plain(name), ())]

    def metadata(self, *keys: str) -> list[int]:
        return self.find(name for key in keys for name in (f"{key} (metadata)", f"metadata.{key}"))


def _references(header: _Header, chosen: str | None, invoice: int | None) -> list[int]:
    ours = header.find(_NAMES["tag_reference"])
    if chosen is None:
        return ours + header.metadata(*_USUAL_KEYS) + ([] if invoice is None else [invoice])
    if found := header.find([chosen]) or header.metadata(chosen):
        return [*ours, found[0]]
    raise WrongFile(f"has no column {chosen!r} to take references from. It has: {', '.join(header.names)[:1000]}")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
