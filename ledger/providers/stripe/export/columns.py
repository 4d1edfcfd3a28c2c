"""Finding the header, and the columns by their names: people choose which to export, and in what order."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 50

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
    "payment_id": ("PaymentIntent ID",),
    "payment_method": ("Card ID",),
    "brand": ("Card Brand",),
    "last4": ("Card Last4",),
    "mode": ("Mode",),
    "disputed": ("Disputed Amount",),
    "dispute_status": ("Dispute Status",),
    "disputed_at": ("Dispute Date (UTC)",),
    "mark_ledger": ("onceledger_ledger (metadata)",),
    "mark_charge": ("onceledger_charge (metadata)",),
    "mark_reference": ("onceledger_reference (metadata)",),
    "mark_attempt": ("onceledger_attempt (metadata)",),
    "mark_customer": ("onceledger_customer (metadata)",),
}
# Without a status or `Captured`, a decline and its retry would pass for a double charge.
_REQUIRED: tuple[tuple[str, ...], ...] = (("id",), ("created",), ("amount",), ("currency",), ("status", "captured"))

# A row's reference is in the first of these that it fills.
_USUAL_REFERENCES = (
    *(
        f"{key} (metadata)"
        for key in ("order_id", "reference", "order_reference", "order_ref", "order_number", "order_no", "order")
    ),
    "Invoice ID",
)


class BadHeader(Exception):
    pass


class Columns(NamedTuple):
    """`places` gives each field's column, and `references` those in which to look for the reference."""

    line: int
    separator: str
    names: Sequence[str]
    places: dict[str, int]
    references: Sequence[int]

    def cautions(self) -> list[str]:
        """What the choice of columns keeps us from knowing."""
        missing = {
            "No reference column was found, so orders cannot be told apart. Name one with --reference-column.": (
                not self.references
            ),
            "There is no Amount Refunded column, so partial refunds are not seen.": "refunded" not in self.places,
            "There is no Customer ID, Customer Email or Card Fingerprint column, so payers are not known.": (
                self.places.keys().isdisjoint(("provider_customer", "email", "fingerprint", "mark_customer"))
            ),
        }
        return [caution for caution, holds in missing.items() if holds]


def find_columns(lines: Iterable[str], reference_column: str | None) -> Columns:
    """Takes lines up to the header and no further. A title may stand above it."""
    fewest_missing = _REQUIRED
    for number, line in enumerate(islice(lines, _LINES_SEARCHED), 1):
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            places = {field: found[0] for field, known in _NAMES.items() if (found := _find(names, known))}
            missing = [fields for fields in _REQUIRED if places.keys().isdisjoint(fields)]
            if not missing:
                if twice := next((names[at] for at in places.values() if len(_find(names, [names[at]])) > 1), None):
                    raise BadHeader(f"has two columns named {twice!r}. Remove one")
                return Columns(number, separator, names, places, _references(names, reference_column))
            fewest_missing = min(fewest_missing, tuple(missing), key=len)
    wanted = ", ".join(" or ".join(_NAMES[field][0] for field in fields) for fields in fewest_missing)
    raise BadHeader(f"is not a CSV export of Stripe payments. Missing columns: {wanted}")


def _references(names: Sequence[str], chosen: str | None) -> list[int]:
    ours = _find(names, _NAMES["mark_reference"])
    if chosen is None:
        return ours + _find(names, _USUAL_REFERENCES)
    if found := _find(names, (chosen, f"{chosen} (metadata)")):
        return [*ours, found[0]]
    raise BadHeader(f"has no column {chosen!r} to take references from. It has: {', '.join(names)[:1000]}")


def _find(names: Sequence[str], wanted: Iterable[str]) -> list[int]:
    plain = [_plain(name) for name in names]
    return [place for name in map(_plain, wanted) for place, other in enumerate(plain) if name == other]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
