"""Money is an integer of ISO 4217 minor units, always beside its currency."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from iso4217 import Currency

# Metals and units of account have no minor unit, and cannot be charged.
CURRENT: dict[str, int] = {c.code: c.exponent for c in Currency if c.exponent is not None}

# Those that ISO has withdrawn since 2005. History holds them, so they are read, booked and refunded, but never charged.
_WITHDRAWN = {
    **dict.fromkeys(("BYR", "MGF", "TRL"), 0),
    **dict.fromkeys(("ANG", "AZM", "BGN", "CSD", "CUC", "CYP", "EEK", "GHC", "HRK", "LTL", "LVL", "MRO", "MTL"), 2),
    **dict.fromkeys(("MZM", "ROL", "SDD", "SIT", "SKK", "SLL", "STD", "TMM", "VEB", "VEF", "ZMK", "ZWD", "ZWL"), 2),
}
EXPONENTS = _WITHDRAWN | CURRENT

# The largest amount that card networks carry: twelve digits.
MAX_AMOUNT = 999_999_999_999


def major_units(amount: int, currency: str) -> Decimal:
    """4999 ZAR is 49.99. For display and export only: arithmetic stays in minor units."""
    return Decimal(amount).scaleb(-EXPONENTS.get(currency, 2))


def written(amount: int, currency: str) -> str:
    """`49.99 ZAR`, for a message that a person may read."""
    return f"{major_units(amount, currency):,f} {currency}"


def at_one_rate(settled: Sequence[tuple[int, Fraction | None]]) -> list[Fraction]:
    """Amounts that settled at these exchange rates, in proportion to what they were before, whatever its unit."""
    has_rates = all(rate for _, rate in settled)
    return [amount / rate if rate and has_rates else Fraction(amount) for amount, rate in settled]


def is_rate_difference(gap: int, amount: int) -> bool:
    """Whether the gap is small enough to put down to the exchange rate of another day."""
    return abs(gap) * 10 <= abs(amount)
