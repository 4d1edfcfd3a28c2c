"""Amounts and times as dashboards and spreadsheets write them. A ValueError says what is wrong with the text."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Literal

from babel import Locale
from babel.numbers import parse_decimal
from dateutil import parser

from ledger.domain.money import EXPONENTS
from ledger.providers.stripe.units import from_stripe

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Unit = Literal["minor", "major"]

# Reads the whole file again, for the cells of one kind. Called at most once, and only if a cell is ambiguous.
Cells = Callable[[], Iterable[str]]

_SYMBOL = r"(?:[A-Z]{0,3}[$€£¥₹₩]|[A-Z]{3}|R)?"
_AMOUNT = re.compile(rf"{_SYMBOL}\s?([0-9][0-9.,'\u2019\s]*?|[.,][0-9]+)\s?{_SYMBOL}")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_SPACING = re.compile(r"['\u2019\s]")
_SWAP_MARKS = str.maketrans(".,", ",.")
_GROUPINGS = (Locale("en"), Locale("en", "IN"))

_MOMENT = re.compile(
    r"(?P<day>.+?)(?:,?\s+(?:at\s)?|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d)?)(?:[.,]\d+)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?:Z|UTC|GMT|(?P<offset>[+-]\d\d(?::?\d\d)?))?",
    re.IGNORECASE,
)
# dateutil takes a part that is missing from today, so it is given only days of these shapes.
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_NAMED_MONTH = re.compile(r"(?=.*[A-Za-z]{3})[A-Za-z ,.]*\d\d?(?:st|nd|rd|th)?[-A-Za-z ,./]+(?:\d{4}|\d\d)")
# A spreadsheet's own count of days, which shows when the cell has lost its format.
_DAY_COUNT = re.compile(r"[3-6]\d{4}[.,]\d{5,}")
_UNIX_SECONDS = re.compile(r"[12][0-9]{9}")
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_LONGEST = 60


class Amounts:
    """With no `unit`, only an amount that is the same in either can be read."""

    def __init__(self, unit: Unit | None, mark: DecimalMark | None, cells: Cells) -> None:
        self._unit = unit
        self._given_mark = mark
        self._cells = cells

    def minor_units(self, text: str, currency: str) -> int:
        if self._unit == "major":
            exponent = EXPONENTS[currency]
            # Babel takes 3 to 15 microseconds, and the dashboard's own form under one.
            is_usual = exponent == 2 and text[-3:-2] in (".", ",") and len(text) < _LONGEST
            if is_usual and (digits := text[:-3] + text[-2:]).isdecimal():
                return int(digits)
            return self._read(text, currency, exponent)
        if self._unit == "minor":
            return from_stripe(self._read(text, "an amount in minor units", 0), currency)
        amount = self._read(text, currency, EXPONENTS[currency])
        if amount and (EXPONENTS[currency] or from_stripe(amount, currency) != amount):
            raise ValueError(
                "could be in cents, as Stripe's API counts, or in whole units, as its dashboard does. "
                "Say which with --amounts minor or --amounts major"
            )
        return amount

    def _read(self, text: str, unit: str, exponent: int) -> int:
        if text.isdecimal() and len(text) < _LONGEST:
            return int(text + "0" * exponent)
        number = _number(text)
        either_way = _EITHER_WAY.fullmatch(number)
        mark = self._settle(either_way[1], unit, exponent) if either_way else _decimal_mark(number)
        english = _SPACING.sub(",", number.translate(_SWAP_MARKS) if mark == "," else number)
        for locale in _GROUPINGS:
            with suppress(ValueError, ArithmeticError):
                value = parse_decimal(english, locale, strict=True)
                break
        else:
            raise ValueError("is not an amount. Write it like 1653.75")
        if (amount := Fraction(value) * 10**exponent).denominator != 1:
            raise ValueError(f"has too many decimals for {unit}, which has {exponent}")
        return int(amount)

    def _settle(self, separator: str, unit: str, exponent: int) -> str:
        """Whether 1,653 is thousands or decimals."""
        if mark := self._given_mark or self._mark_of_file:
            return mark
        if (separator, exponent) in ((",", 0), (".", 3)):
            return "."
        too_many = f"has too many decimals for {unit}, or else " if exponent < 3 else "may be one that "
        raise ValueError(f"{too_many}has a thousands separator. Say which with --decimal-mark . or --decimal-mark ,")

    @cached_property
    def _mark_of_file(self) -> str | None:
        numbers = (number for number in map(_number, self._cells()) if not _EITHER_WAY.fullmatch(number))
        return next(filter(None, map(_decimal_mark, numbers)), None)


def has_fraction(text: str) -> bool:
    """Whether the amount has decimals that are not all zeros, and cannot be thousands."""
    if text.isdecimal():
        return False
    number = _number(text)
    mark = None if _EITHER_WAY.fullmatch(number) else _decimal_mark(number)
    return bool(mark and number.rpartition(mark)[2].strip("0"))


def _number(text: str) -> str:
    found = _AMOUNT.fullmatch(text) if len(text) < _LONGEST else None
    return found[1] if found else ""


def _decimal_mark(number: str) -> str | None:
    """The last separator, unless it repeats and so divides thousands."""
    last = max(".,", key=number.rfind)
    match number.count(last):
        case 0:
            return None
        case 1:
            return last
        case _:
            return "," if last == "." else "."


class Times:
    def __init__(self, order: DateOrder | None, cells: Cells) -> None:
        self._given_order = order
        self._cells = cells
        # dateutil takes 50 microseconds, so it reads only the day, and each day once.
        self._day = lru_cache(maxsize=4096)(self._read_day)

    def moment(self, text: str) -> datetime:
        """In UTC, as the column's name says, unless the text has an offset of its own."""
        if len(text) in (16, 19) and text[4] == "-" and text[:2] == "20" and text[-3] == ":":
            try:
                return datetime.fromisoformat(text + "Z")
            except ValueError:
                pass
        if _UNIX_SECONDS.fullmatch(text):
            return datetime.fromtimestamp(int(text), UTC)
        if _DAY_COUNT.fullmatch(text):
            return _DAY_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        found = _MOMENT.fullmatch(text) if len(text) < _LONGEST else None
        if found is None:
            raise ValueError("is not a date with a time of day. Write it like 2026-12-18 16:40:00")
        day, hour = self._day(found["day"]), int(found["hour"])
        if half := found["half"]:
            hour = hour % 12 + 12 * (half in "pP")
        try:
            return datetime.fromisoformat(f"{day} {hour:02}{found['rest']}{found['offset'] or 'Z'}").astimezone(UTC)
        except ValueError:
            raise ValueError("is not a time of day") from None

    def _read_day(self, text: str) -> date:
        numbers, is_year_first = _YEAR_LAST.fullmatch(text), _YEAR_FIRST.fullmatch(text)
        order = self._order(numbers[2]) if numbers and int(numbers[1]) != int(numbers[3]) else None
        if numbers or is_year_first or _NAMED_MONTH.fullmatch(text):
            with suppress(ValueError):
                day = parser.parse(text, dayfirst=order != "mdy" and not is_year_first).date()
                # dateutil swaps day and month where the order does not fit.
                is_swapped = numbers and day.day != int(numbers[3 if order == "mdy" else 1])
                if 2000 <= day.year <= 2999 and not is_swapped:
                    return day
        raise ValueError(f"is not a date, with the file's {order} order" if order else "is not a date")

    def _order(self, separator: str) -> DateOrder:
        # No country writes the month first with dots.
        if order := self._given_order or self._order_of_file or ("dmy" if separator == "." else None):
            return order
        raise ValueError(
            "could be day first or month first, and no other date settles it. Add --date-order dmy or --date-order mdy"
        )

    @cached_property
    def _order_of_file(self) -> DateOrder | None:
        for found in filter(None, map(_YEAR_LAST.match, self._cells())):
            if (int(found[1]) > 12) != (int(found[3]) > 12):
                return "dmy" if int(found[1]) > 12 else "mdy"
        return None
