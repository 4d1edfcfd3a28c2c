"""Money and times as people read and type them."""

import re
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from babel.numbers import get_currency_symbol
from dateutil.parser import isoparse

from ledger.domain.money import EXPONENTS, MAX_AMOUNT, major_units
from ledger.domain.refusals import Refusal, invalid
from ledger.service.typed_numbers import numbers_in

_AGO = re.compile(r"(\d{1,6})\s*(s|m|min|h|d|w)(?: ago)?")
_UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def money(amount: int, currency: str) -> str:
    """With ISO's decimals, where the display conventions of some currencies would round them away."""
    return f"{'-' if amount < 0 else ''}{_sign(currency)}{major_units(abs(amount), currency):,f}"


@cache
def _sign(currency: str) -> str:
    sign = get_currency_symbol(currency, "en")
    return f"{sign} " if sign[-1].isalpha() else sign


def amounts_meant(field: str, typed: str, currency: str) -> list[int]:
    """In minor units. Where a currency has three decimals, `1,500` gives two: one and a half, and fifteen hundred."""
    places = EXPONENTS.get(currency, 2)
    plain = re.fullmatch(r"(-?)([0-9]+(?:[.,]([0-9]+))?)", typed)
    if not plain or len(plain[3] or "") > places or not (numbers := numbers_in(plain[2])):
        example = f"{1250:.{places}f}"
        raise invalid(field, f"must be written like {example} for {currency}, with no separator for thousands")
    amounts = [int(number.scaleb(places)) for number in numbers]
    if amounts[0] > MAX_AMOUNT:
        raise invalid(field, f"must be at most {money(MAX_AMOUNT, currency)}")
    return [-amount if plain[1] else amount for amount in amounts]


def parse_amount(field: str, typed: str, currency: str) -> int:
    """In minor units, where nobody can be asked which of two readings is meant."""
    amount, *others = amounts_meant(field, typed, currency)
    if others:
        # A leading zero rules out a separator of thousands.
        spellings = f"0{major_units(abs(amount), currency)} or {int(major_units(abs(others[0]), currency))}"
        raise invalid(field, f"can be read in two ways. Write {spellings}")
    return amount


def parse_bound(field: str, typed: str | None, currency: str | None) -> int | None:
    """A filter's least or greatest amount, in minor units."""
    if typed is None:
        return None
    if currency is None:
        raise invalid(field, "needs a currency too, as an amount means nothing without one")
    return parse_amount(field, typed, currency)


def parse_currency(field: str, typed: str | None) -> str | None:
    if typed is not None and typed.upper() not in EXPONENTS:
        raise invalid(field, "must be an ISO 4217 currency code, such as USD")
    return typed and typed.upper()


def local_time(moment: datetime, zone: ZoneInfo) -> str:
    return moment.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S %Z")


def parse_time(field: str, text: str, zone: ZoneInfo, now: datetime) -> datetime:
    """`2026-12-18 16:40`, `2026-12-18`, `16:40` (the latest such time), `2h` (ago), `now`, or RFC 3339."""
    text = " ".join(text.split())
    try:
        if text.lower() == "now":
            return now
        if ago := _AGO.fullmatch(text.lower()):
            return now - timedelta(seconds=int(ago[1]) * _UNIT_SECONDS[ago[2]])
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            today = now.astimezone(zone).replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            return today if today <= now else today - timedelta(days=1)
        moment = isoparse(text)
        if 1970 <= moment.year <= 9000:
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError):
        pass
    raise invalid(field, f"cannot read {text[:40]!r} as a time. Type it like 2026-12-18 16:40, or 2h for two hours ago")


def parse_deadline(field: str, text: str, zone: ZoneInfo, now: datetime) -> datetime:
    """As `parse_time`, but `90d` counts forward."""
    if ahead := re.fullmatch(r"(\d{1,5})\s*(s|m|min|h|d|w)", text.strip().lower()):
        return now + timedelta(seconds=int(ahead[1]) * _UNIT_SECONDS[ahead[2]])
    try:
        return parse_time(field, text, zone, now)
    except Refusal:
        raise invalid(field, "must be a time like 2027-06-30 18:00, or 90d for 90 days from now") from None
