"""Stripe counts most currencies in ISO 4217 minor units, but not all."""

from ledger.domain.money import EXPONENTS, written

# Stripe's decimal places, where they differ from ISO's.
_EXPONENTS = {"ISK": 2, "UGX": 2, "MGA": 0}
_IN_TENS = ("BHD", "JOD", "KWD", "OMR", "TND")

# Stripe's documentation gives UGX both ways, and a wrong guess would charge a hundred times too much.
_AMBIGUOUS = ("UGX",)

# For most cards. Other payment methods have lower limits, which only Stripe can apply: we do not know the method.
_LARGEST_AMOUNT = 999_999_999_999


def why_inexpressible(amount: int, currency: str) -> str | None:
    if currency in _AMBIGUOUS:
        return f"{currency} is not supported, because Stripe documents two different units for it"
    if EXPONENTS.get(currency, 2) > 2 and currency not in _IN_TENS:
        return f"Stripe does not charge in {currency}"
    step = 10 if currency in _IN_TENS else 10 ** max(-_shift(currency), 0)
    if amount % step:
        return f"Stripe takes {currency} only in multiples of {written(step, currency)}"
    if to_stripe(amount, currency) > _LARGEST_AMOUNT:
        return f"Stripe takes at most {written(from_stripe(_LARGEST_AMOUNT, currency), currency)}"
    return None


def to_stripe(amount: int, currency: str) -> int:
    return _scale(amount, _shift(currency))


def from_stripe(amount: int, currency: str) -> int:
    return _scale(amount, -_shift(currency))


def _shift(currency: str) -> int:
    return _EXPONENTS[currency] - EXPONENTS[currency] if currency in _EXPONENTS else 0


def _scale(amount: int, places: int) -> int:
    factor: int = 10 ** abs(places)
    return amount * factor if places >= 0 else amount // factor
