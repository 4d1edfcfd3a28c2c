"""Numbers as people type them, wherever they live."""

import re
from contextlib import suppress
from decimal import Decimal

from babel.numbers import NumberFormatError, parse_decimal

# Each with its mark for thousands: 1,234,567.50, 12,34,567.50 and 1.234.567,50.
_LOCALES = {"en": ",", "en_IN": ",", "de": "."}


def numbers_in(text: str) -> list[Decimal]:
    """Every reading, the smallest first: `1,500` has two. A space or an apostrophe may stand between thousands."""
    if not re.fullmatch(r"[0-9.,' ]{0,24}[0-9]", text):  # Babel alone would take `1e5` and `nan`
        return []
    found = set()
    for locale, thousands in _LOCALES.items():
        marked = text if thousands in text else re.sub("[' ]", thousands, text)
        with suppress(NumberFormatError):
            found.add(parse_decimal(marked, locale, strict=True))
    return sorted(found)
