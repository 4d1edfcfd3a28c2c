"""What a few typed words could mean: an amount, a day, or the last four digits of a card."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date

from dateutil import parser

from ledger.domain.money import EXPONENTS, MAX_AMOUNT
from ledger.service.typed_numbers import numbers_in

# A sign is shared by many currencies and written in many ways, so only a code narrows the search.
_SIGN = r"(?:[A-Z]{0,2}[$£€¥₦₹₩₪₵฿₫₱₺₴]|R|RM|RP|RS|KR|KSH|FR|ZŁ|KČ)\.?"
_MONEY = re.compile(
    rf"[-\u2212]?(?:{_SIGN}|(?P<before>[A-Z]{{3}}))? ?[-\u2212]?(?P<number>[\d.,' ]*\d)\.? ?"
    rf"(?:{_SIGN}|(?P<after>[A-Z]{{3}}))?"
)
_LAST4 = re.compile(r"[*•·x….\- ]*(\d{4})", re.ASCII | re.IGNORECASE)
# dateutil would make a day of almost any number, so it is given only these shapes.
_DAY_IN_DIGITS = re.compile(r"\d\d?[-/.]\d\d?[-/.](\d\d){1,2}", re.ASCII)
_DAY_AND_MONTH = re.compile(r"(?:\d\d? ([a-z]+)|([a-z]+) \d\d?)(?P<year> \d{4})?", re.ASCII)
_DAYS_AGO = {"today": 0, "yesterday": 1}


def amounts_in(text: str, currencies: Collection[str]) -> set[tuple[int, str]]:
    """In minor units, for each of these currencies that could hold it. `1,299` is read both ways."""
    money = _MONEY.fullmatch(text.upper())
    if not money:
        return set()
    code = money["before"] or money["after"]
    minor = (
        (number.scaleb(EXPONENTS.get(currency, 2)), currency)
        for number in numbers_in(re.sub(" ?([.,]) ?", r"\1", money["number"].strip()))
        for currency in ([code] if code in EXPONENTS else [] if code else currencies)
    )
    return {(int(amount), currency) for amount, currency in minor if amount == int(amount) and 0 < amount <= MAX_AMOUNT}


def days_in(text: str, today: date) -> set[date]:
    """`03/04/2026` is read both ways. A day with no year is the latest such day. No day lies in a later year."""
    if (ago := _DAYS_AGO.get(text.lower())) is not None:
        return {date.fromordinal(today.toordinal() - ago)}
    plain = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]", " ", text.lower()).split())
    found = set()
    if iso := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text, re.ASCII):
        with suppress(ValueError):
            found.add(date(*map(int, iso.groups())))
    elif _DAY_IN_DIGITS.fullmatch(text):
        found = {day for day in _days(text) if f"{day:%y}" == text[-2:]}
    elif (named := _DAY_AND_MONTH.fullmatch(plain)) and parser.parserinfo().month(named[1] or named[2]):
        if named["year"]:
            found = {day for day in _days(plain) if day.year == int(named["year"])}
        else:
            years = range(today.year - 4, today.year + 1)
            found = set([day for year in years for day in _days(f"{plain} {year}") if day <= today][-1:])
    return {day for day in found if 2000 <= day.year <= today.year}


def _days(text: str) -> set[date]:
    found = set()
    for day_first in (True, False):
        with suppress(ValueError):
            found.add(parser.parse(text, dayfirst=day_first).date())
    return found


def is_currency(word: str) -> bool:
    return word.upper() in EXPONENTS or bool(re.fullmatch(_SIGN, word.upper()))


def last4_in(text: str) -> str | None:
    return found[1] if (found := _LAST4.fullmatch(text)) else None
