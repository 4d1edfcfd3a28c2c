"""One row of an export as a charge. This runs a million times, so usual rows take few steps."""

import re
from datetime import datetime
from functools import lru_cache

from ledger.domain.money import EXPONENTS, MAX_AMOUNT
from ledger.domain.observe.export_rows import DISPUTE_STAGES, ExportedCharge, ExportedState
from ledger.domain.provider_states import OwnershipTag
from ledger.domain.references import PLACEHOLDERS
from ledger.domain.text import storable, without_emails
from ledger.providers.stripe.export.columns import Columns
from ledger.providers.stripe.export.notation import Amounts, Times

# Each with what it says of the money, for a file that lacks the columns on refunds and disputes.
_PAID = {
    **dict.fromkeys(("paid", "succeeded", "captured", "partially_refunded", "partial_refund"), "paid"),
    **dict.fromkeys(("refunded", "refund_pending"), "refunded"),
    "disputed": "disputed",
}
_NOT_PAID = {
    **dict.fromkeys(("failed", "blocked"), "failed"),
    **dict.fromkeys(("uncaptured", "authorized", "requires_capture"), "not captured"),
    **dict.fromkeys(("canceled", "cancelled", "reversed", "expired"), "canceled"),
    **dict.fromkeys(("pending", "processing"), "pending"),
    **dict.fromkeys(("requires_payment_method", "requires_confirmation", "requires_action"), "incomplete"),
    "incomplete": "incomplete",
}
# These have taken no money, and still may.
_OPEN: dict[str, ExportedState] = {"pending": "processing", "not captured": "authorized"}
WHY_NOT_PAID = {state: why for why, state in _OPEN.items()}
_MODES = {"true": "live", "false": "test", "1": "live", "0": "test"}
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "falsch", "faux", "falso", "onwaar"), False),
}
# Taken at their word, these would give every row that has none the same reference or payer.
BLANKS = dict.fromkeys(("", "-", "N/A", "n/a", "#N/A", "NA", "NaN", "nan", "NULL", "null", "None", "\\N"), "")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d+")
_SPACED_NUMBER = re.compile(r"\d{1,3}(?:[\xa0\u202f]\d{3})+")
_LONGEST_NAME, _LONGEST_PROSE = 255, 1000
_WIDE = ("fingerprint", "payment_id", "brand", "last4", "mode", "disputed", "dispute_status", "tag_charge")
# These are stored as they stand.
_PAYER = ("provider_customer", "email", "fingerprint", "tag_customer")
_NAMES = ("id", "payment_id", "payment_method", "brand", "invoice", *_PAYER)

# A row's filled cells, by the fields of `Columns.places`.
_Cells = dict[str, str]


class BadCell(Exception):
    def __init__(self, column: str | int, problem: str) -> None:
        self.column = column
        self.problem = problem


class RowReader:
    def __init__(self, columns: Columns, amounts: Amounts, times: Times, modes: set[str]) -> None:
        self._places, self._references = list(columns.places.items()), columns.references
        self._is_wide = not columns.places.keys().isdisjoint(_WIDE)
        self._amounts, self._times, self._modes = amounts, times, modes

    def read(self, row: list[str]) -> ExportedCharge | str:
        """The charge, or why the row is none."""
        cells = {field: text for field, place in self._places if (text := row[place].strip()) not in BLANKS}
        charge_id, status = cells.get("id", ""), cells.get("status", "")
        verdict, is_charge = _verdict(status, cells.get("captured", "")), charge_id[:3] in ("ch_", "py_", "pi_")
        is_open = verdict in _OPEN and is_charge and status.lower() != "refunded"
        if verdict not in ("paid", "refunded", "disputed") and not is_open:
            return verdict
        if not is_charge:
            raise BadCell("id", "is not the id of a Stripe charge, such as ch_3Nq...")
        currency = _currency(cells.get("currency", ""))
        if not (amount := self._amount(cells, "amount", currency)):
            return "zero amount"
        refunded = amount if verdict == "refunded" else 0
        if "refunded" in cells:
            refunded = 0 if cells["refunded"] in ("0.00", "0") else self._amount(cells, "refunded", currency)
        if refunded > amount:
            raise BadCell("refunded", "is more than the amount")
        if refunded and is_open:
            return verdict  # a hold that was let go shows as refunded
        if "amount_captured" in cells and not is_open:
            # The API's `amount` is what was held. Its older versions count the part that was let go as refunded.
            captured = self._amount(cells, "amount_captured", currency)
            if refunded < amount - captured:
                amount, refunded = captured, min(refunded, captured)
        if "@" in cells.get("provider_customer", ""):
            raise BadCell("provider_customer", "is an email address, not a customer's id")
        if "\0" in (together := "".join(cells.values())) or len(together) > _LONGEST_NAME:
            for column in _NAMES:
                _check_name(column, cells.get(column, ""))
        charge = ExportedCharge(
            charge_id,
            self._time(cells, "created"),
            amount,
            currency,
            refunded,
            reference=self._reference(row),
            description=_prose(cells.get("description", "")),
            provider_customer=cells.get("provider_customer"),
            email=cells["email"] if "@" in cells.get("email", "") else None,
            payment_method=cells.get("payment_method"),
            invoice=cells.get("invoice"),
        )
        # Naming every field for every row would cost the usual export a second or two for each million.
        if self._is_wide or refunded or verdict != "paid" or charge_id[:3] == "pi_":
            return self._in_full(charge, cells, verdict)
        return charge

    def _in_full(self, charge: ExportedCharge, cells: _Cells, verdict: str) -> ExportedCharge:
        if not cells.get("payment_id", "pi_").startswith("pi_"):
            raise BadCell("payment_id", "is not the id of a PaymentIntent, such as pi_3Nq...")
        if mode := cells.get("mode", "").lower():
            self._modes.add(_MODES.get(mode, mode))
        disputed = self._amount(cells, "disputed", charge.currency) if "disputed" in cells else 0
        stage = cells.get("dispute_status", "needs_response" if disputed or verdict == "disputed" else "")
        if stage and (stage := stage.lower().replace(" ", "_")) not in DISPUTE_STAGES:
            raise BadCell("dispute_status", f"is not one of {', '.join(DISPUTE_STAGES)}")
        return charge._replace(
            state=_OPEN.get(verdict, "succeeded"),
            payment_id=cells.get("payment_id") or (charge.id if charge.id.startswith("pi_") else None),
            fingerprint=cells.get("fingerprint"),
            brand=cells.get("brand", "").lower() or None,
            last4=_last4(cells.get("last4", "")),
            tag=_tag(cells) if "tag_charge" in cells else None,
            refunded_at=self._time(cells, "refunded_at") if charge.refunded and "refunded_at" in cells else None,
            disputed=disputed or (charge.amount if stage else 0),
            dispute_status=stage or None,
            disputed_at=self._time(cells, "disputed_at") if stage and "disputed_at" in cells else None,
        )

    def _reference(self, row: list[str]) -> str | None:
        """A placeholder is given only for want of anything better, so that the report can name it."""
        placeholder = None
        for place in self._references:
            if (reference := row[place].strip()) in BLANKS:
                continue
            if reference in PLACEHOLDERS:
                placeholder = placeholder or reference
                continue
            if "+" in reference and _ROUNDED_NUMBER.fullmatch(reference):
                raise BadCell(place, "is a number that a spreadsheet has rounded. Use the file as Stripe made it")
            if not reference.isascii() and _SPACED_NUMBER.fullmatch(reference):
                reference = "".join(reference.split())  # only a spreadsheet writes these spaces
            _check_name(place, reference)
            return reference
        return placeholder

    def _amount(self, cells: _Cells, column: str, currency: str) -> int:
        try:
            amount = self._amounts.minor_units(cells.get(column, ""), currency)
        except ValueError as error:
            raise BadCell(column, str(error)) from None
        if amount > MAX_AMOUNT:
            raise BadCell(column, "is more than a card can be charged")
        return amount

    def _time(self, cells: _Cells, column: str) -> datetime:
        try:
            return self._times.moment(cells.get(column, ""))
        except ValueError as error:
            raise BadCell(column, str(error)) from None


def _tag(cells: _Cells) -> OwnershipTag:
    attempt = cells.get("tag_attempt", "")
    return OwnershipTag(
        ledger_id=cells.get("tag_ledger", ""),
        subject_id=cells["tag_charge"],
        reference=cells.get("tag_reference"),
        attempt=int(attempt) if attempt.isdecimal() and len(attempt) < 10 else None,
        customer=cells.get("tag_customer"),
    )


def _check_name(column: str | int, text: str) -> None:
    if len(text) > _LONGEST_NAME or "\0" in text:
        raise BadCell(column, f"must be at most {_LONGEST_NAME} characters, none of them NUL")


@lru_cache(maxsize=256)
def _verdict(status: str, captured: str) -> str:
    """`paid`, `refunded`, `disputed`, or the reason for skipping the row."""
    status = status.lower().replace(" ", "_")
    if status in _NOT_PAID:
        return _NOT_PAID[status]
    if status not in _PAID and (status or not captured):
        raise BadCell("status", "does not say whether the charge was paid. Make it Paid or Failed")
    if captured and captured.lower() not in _TRUTH:
        raise BadCell("captured", "is neither true nor false")
    if captured and not _TRUTH[captured.lower()]:
        return "not captured"
    return _PAID.get(status, "paid")


@lru_cache(maxsize=512)
def _currency(text: str) -> str:
    if text.upper() not in EXPONENTS:
        raise BadCell("currency", "is not an ISO 4217 currency code")
    return text.upper()


@lru_cache(maxsize=1024)
def _prose(text: str) -> str | None:
    return without_emails(text if text.isprintable() else storable(text))[:_LONGEST_PROSE] or None


@lru_cache(maxsize=16384)
def _last4(text: str) -> str | None:
    """A spreadsheet drops its leading zeros, unless it came as ="0042"."""
    digits = text.strip("=\"'")
    return digits.zfill(4) if digits.isdecimal() and len(digits) <= 4 else None
