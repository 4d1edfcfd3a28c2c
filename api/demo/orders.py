"""The orders that both sides get. Each side has its own names for them, so that one sandbox can tell them apart."""

from typing import Literal, NamedTuple

Side = Literal["naive", "once"]

CURRENCY = "USD"
TIMEOUT_SECONDS = 2


class DemoOrder(NamedTuple):
    number: int
    amount: int
    provider_is_slow: bool

    def reference(self, side: Side) -> str:
        return f"{side}-{self.number}"

    def email(self, side: Side) -> str:
        return f"{self.reference(side)}@example.com"

    def card(self, side: Side) -> str:
        return f"pm_card_{'slow' if self.provider_is_slow else 'visa'}_{side}{self.number}"


BEFORE_THE_KILL = (
    DemoOrder(1001, 4999, False),
    DemoOrder(1002, 1250, False),
    DemoOrder(1003, 8900, True),
    DemoOrder(1004, 1999, True),
    DemoOrder(1005, 15000, True),
)
AT_THE_KILL = (DemoOrder(1006, 3450, True), DemoOrder(1007, 7200, True))
ORDERS = BEFORE_THE_KILL + AT_THE_KILL
