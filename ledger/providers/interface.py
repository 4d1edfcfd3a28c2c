"""What the processor asks of a card provider, and the outcomes that it may get."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ledger.domain.payment import Charge, Refund
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport, SessionReport
from ledger.domain.values import Failure


@dataclass(frozen=True, slots=True)
class ProviderRejected:
    """This call did nothing. An earlier one may have, so look before concluding anything."""

    failure: Failure


@dataclass(frozen=True, slots=True)
class Unknown:
    """Money may have moved. With `key_spent`, the same key will never bring a better answer."""

    cause: str
    key_spent: bool = False


@dataclass(frozen=True, slots=True)
class Withheld:
    """The permit said no, so nothing was sent."""


@dataclass(frozen=True, slots=True)
class Created:
    """A payment that moves no money until confirmed. If `replayed`, this very call made it earlier: it may be old."""

    report: PaymentReport
    replayed: bool = False


@dataclass(frozen=True, slots=True)
class Found:
    """The key was used for another call: before a restore, or by a release that sent other parameters.

    These are this ledger's payments for the reference, oldest first.
    """

    reports: Sequence[PaymentReport]


# Asked at the last moment before a call that moves money leaves, after any wait for the rate limit.
Permit = Callable[[], Awaitable[bool]]

PaymentOutcome = PaymentReport | ProviderRejected | Unknown | Withheld
RefundOutcome = RefundReport | ProviderRejected | Unknown | Withheld


class Provider(Protocol):
    """Each call is a function of its arguments alone, and none raises for anything that the provider does."""

    async def create(self, charge: Charge, timeout_seconds: float) -> Created | Found | ProviderRejected | Unknown: ...

    async def confirm(self, charge: Charge, timeout_seconds: float, permit: Permit) -> PaymentOutcome: ...

    async def capture(self, charge: Charge, timeout_seconds: float, permit: Permit) -> PaymentOutcome: ...

    async def cancel(self, charge: Charge, timeout_seconds: float) -> PaymentOutcome: ...

    async def refund(self, charge: Charge, refund: Refund, timeout_seconds: float, permit: Permit) -> RefundOutcome: ...

    async def read_payment(
        self, payment_id: str | None, charge_id: str | None, timeout_seconds: float
    ) -> PaymentReport | ProviderRejected | Unknown:
        """`ProviderRejected` means that the provider has no such payment."""

    async def read_session(self, session_id: str, timeout_seconds: float) -> SessionReport | ProviderRejected | Unknown:
        """`ProviderRejected` means that the provider has no such hosted page."""

    async def expire_session(self, session_id: str, timeout_seconds: float) -> None:
        """Only a read says whether it worked."""

    async def list_refunds(self, charge: Charge, timeout_seconds: float) -> Sequence[RefundReport] | Unknown:
        """All of them, oldest first."""

    async def list_disputes(self, charge: Charge, timeout_seconds: float) -> Sequence[DisputeReport] | Unknown: ...

    async def customer_action(self, charge: Charge, timeout_seconds: float) -> dict[str, Any] | Unknown | None:
        """What the customer's browser needs to go on, or None if nothing waits for it. It holds a secret."""
