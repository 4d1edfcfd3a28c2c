"""The orders of both runs. Each run has its own names for them, so that one sandbox can tell them apart."""

from typing import Literal, NamedTuple

Side = Literal["direct", "guarded"]

CURRENCY = "USD"
TIMEOUT_SECONDS = 2
# The job is killed while it charges the last ones.
BEFORE_THE_KILL = 5

_AMOUNTS = {1001: 4999, 1002: 1250, 1003: 8900, 1004: 1999, 1005: 15000, 1006: 3450, 1007: 7200}
_ANSWERED_AT_ONCE = (1001, 1002)


class DemoOrder(NamedTuple):
    number: int
    amount: int
    reference: str
    email: str
    card: str


def orders_of(side: Side) -> list[DemoOrder]:
    return [
        DemoOrder(
            number,
            amount,
            reference=f"{side}-{number}",
            email=f"{side}-{number}@example.com",
            card=f"pm_card_{'visa' if number in _ANSWERED_AT_ONCE else 'slow'}_{side}{number}",
        )
        for number, amount in _AMOUNTS.items()
    ]
