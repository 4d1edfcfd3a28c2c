"""Which of other code's values name no order. A reference that the ledger did not enforce is only evidence."""

from collections.abc import Iterable

_WORDS = ("undefined", "null", "nil", "none", "nan", "n/a", "na", "unknown", "empty", "tbd", "true", "false")

# What programs write for a value that they do not have.
PLACEHOLDERS = frozenset(
    [spell(word) for word in _WORDS for spell in (str.lower, str.upper, str.title)]
    + ["0" * length for length in range(1, 21)]
    + ["", "-", "--", "?", "-1", "0.0", "#", "#0", "NaN", "#N/A", "\\N", "(null)", "<nil>", "[object Object]"]
    + ["00000000-0000-0000-0000-000000000000"]
)

# Where a payment's metadata names its order. The first always comes first, so that each instalment can give its own.
OWN_REFERENCE_KEY = "onceledger_reference"
USUAL_REFERENCE_KEYS = ("order_id", "reference")

SHARED_FROM = 3


def is_shared(addresses: Iterable[str | None], cards: Iterable[str | None]) -> bool:
    """Whether so many people paid under one value that it names a campaign or a product."""
    return len(set(filter(None, addresses)) or set(filter(None, cards))) >= SHARED_FROM
