"""What a few typed words could mean: an amount, a day, or the last four digits of a card."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from decimal import Decimal

from ledger.domain.money import EXPONENTS, MAX_AMOUNT

# A sign is shared by many currencies and written in many ways, so only a code narrows the search.
_SIGN = r"(?:[A-Z]{0,2}[$£€¥₦₹₩₪₵฿₫₱₺₴]|R|RM|RP|RS|KR|KSH|FR|ZŁ|KČ)\.?"
_MONEY = re.compile(
    rf"[-\u2212]?(?:{_SIGN}|(?P<before>[A-Z]{{3}}))? ?[-\u2212]?(?P<number>[\d.,' ]*\d)\.? ?"
    rf"(?:{_SIGN}|(?P<after>[A-Z]{{3}}))?"
)
_NUMBER = re.compile(
    r"(?P<whole>\d{0,12}|[1-9]\d{0,2}(?P<comma>[,.' ])\d{3}(?:(?P=comma)\d{3}){0,3}|[1-9]\d?(?:,\d\d){1,4},\d{3})"
    r"(?: ?(?!(?P=comma))[.,] ?(?P<fraction>\d{1,4}))?",
    re.ASCII,
)
_LAST4 = re.compile(r"[*•·x….\- ]*(\d{4})", re.ASCII | re.IGNORECASE)
_DAY_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
)
_DAYS_AGO = {"today": 0, "yesterday": 1}


def amounts_in(text: str, currencies: Collection[str]) -> set[tuple[int, str]]:
    """In minor units, for each of these currencies that could hold it. `1,299` is read both ways."""
    money = _MONEY.fullmatch(text.upper())
    if not money:
        return set()
    code = money["before"] or money["after"]
    minor = (
        (number.scaleb(EXPONENTS.get(currency, 2)), currency)
        for number in _numbers_in(money["number"].strip())
        for currency in ([code] if code in EXPONENTS else [] if code else currencies)
    )
    return {(int(amount), currency) for amount, currency in minor if amount == int(amount) and 0 < amount <= MAX_AMOUNT}


def _numbers_in(text: str) -> set[Decimal]:
    found = set()
    if number := _NUMBER.fullmatch(text):
        found.add(Decimal(re.sub(r"\D", "", number["whole"]) + "." + (number["fraction"] or "0")))
    if re.fullmatch(r"\d{1,3}[.,]\d{3}", text, re.ASCII):
        found.add(Decimal(re.sub(r"\D", "", text)))
    return found


def days_in(text: str, today: date) -> set[date]:
    """`03/04/2026` is read both ways. A day with no year is the latest such day. No day lies in a later year."""
    if (ago := _DAYS_AGO.get(text.lower())) is not None:
        return {date.fromordinal(today.toordinal() - ago)}
    if " " in text and not re.search("[A-Za-z]", text):  # numbers with spaces between them are separate things
        return set()
    plain = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]|(?<=sep)t\b", " ", text.lower()).split())
    if found := _days(plain, today):
        return found
    if re.search("[a-z]", plain):
        past = [
            day
            for year in range(today.year - 4, today.year + 1)
            for day in _days(f"{plain} {year}", today)
            if day <= today
        ]
        return set(past[-1:])
    return set()


def _days(plain: str, today: date) -> set[date]:
    found = set()
    if re.fullmatch(r"\w{1,9} \w{1,9} \d{1,4}", plain):
        for form in _DAY_FORMATS:
            with suppress(ValueError):
                found.add(date(*time.strptime(plain, form)[:3]))
    return {day for day in found if 2000 <= day.year <= today.year}


def is_currency(word: str) -> bool:
    return word.upper() in EXPONENTS or bool(re.fullmatch(_SIGN, word.upper()))


def last4_in(text: str) -> str | None:
    return found[1] if (found := _LAST4.fullmatch(text)) else None
