"""Where an order stands, judged against the price and customer that the shop expects."""

from dataclasses import dataclass
from typing import Any, ClassVar

from onceledger._models import Charge, Failure


@dataclass(frozen=True)
class Paid:
    """This customer paid exactly this amount, and not all of it has gone back."""

    state: ClassVar[str] = "paid"
    charge: Charge


@dataclass(frozen=True)
class Authorized:
    """The amount is held on the card. Capture or cancel the charge."""

    state: ClassVar[str] = "authorized"
    charge: Charge


@dataclass(frozen=True)
class RequiresAction:
    """The customer must pass a challenge. Show `client_secret` to their browser only."""

    state: ClassVar[str] = "requires_action"
    charge: Charge
    client_secret: str | None
    next_action: dict[str, Any] | None

    def __repr__(self) -> str:
        return f"RequiresAction(charge={self.charge!r})"  # outcomes end up in logs


@dataclass(frozen=True)
class Pending:
    """Not known yet, and not failed. A webhook follows."""

    state: ClassVar[str] = "pending"
    charge: Charge


@dataclass(frozen=True)
class Unpaid:
    """No charge is live. There is no `failure` if the last one was cancelled, or there has been none."""

    state: ClassVar[str] = "unpaid"
    charge: Charge | None
    failure: Failure | None


@dataclass(frozen=True)
class Refunded:
    """All the money is going back or has, by refund or chargeback. A new purchase needs a new reference."""

    state: ClassVar[str] = "refunded"
    charge: Charge


@dataclass(frozen=True)
class Mismatch:
    """The reference is taken by a charge for another amount, currency or customer. Do not fulfil."""

    state: ClassVar[str] = "mismatch"
    charge: Charge


Outcome = Paid | Authorized | RequiresAction | Pending | Unpaid | Refunded | Mismatch
