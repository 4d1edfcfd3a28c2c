"""What reconciling asks of a provider: everything that it made between two times."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from ledger.domain.provider_records import EntryReport, ListedPayment, SourceRecord
from ledger.domain.provider_states import DisputeReport, RefundReport, SessionReport
from ledger.domain.refusals import Code, Refusal
from ledger.providers.interface import Unknown

Result = TypeVar("Result")
Sleep = Callable[[float], Awaitable[None]]

# The waits before a call that went unanswered is made again.
RETRY_SECONDS = (0.5, 1, 2, 4)


class Unanswered(Refusal):
    """Part of the provider's records is missing, so the rest proves nothing."""

    def __init__(self, cause: str) -> None:
        advice = "Run it again: what was recorded stays."
        if cause.startswith(("http_401", "http_403")):
            advice = "Check ONCELEDGER_STRIPE_API_KEY. `onceledger check-provider` names what a test key lacks."
        super().__init__(Code.PROVIDER_UNAVAILABLE, f"Could not read all of the provider's records ({cause}). {advice}")


class RecordSource(Protocol):
    """Each yields pages, newest first, and raises `Unanswered` unless every page arrives."""

    def payments(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[ListedPayment]]:
        """Those begun or paid between the times. One may come twice."""

    def sessions(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[SessionReport]]:
        """The hosted pages that bear a ledger's tag. None if the key may not read them."""

    def refunds(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[RefundReport]]: ...

    def disputes(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[DisputeReport]]: ...

    def entries(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[EntryReport]]: ...

    async def entry(self, entry_id: str) -> EntryReport | None: ...

    async def source(self, source_id: str, entry_ids: Collection[str]) -> SourceRecord | None:
        """Everything about it, from any period. `entry_ids` are known to be its own. None if there is no such thing."""

    async def balance(self) -> Mapping[str, int] | None:
        """What the provider holds now, by currency. None if the key may not read that."""


async def no_wait(seconds: float) -> None:
    """For callers that keep their own clock."""


async def answered(call: Callable[[], Awaitable[Result | Unknown]], wait: Sleep) -> Result:
    waits = iter(RETRY_SECONDS)
    while isinstance(outcome := await call(), Unknown):
        if (seconds := next(waits, None)) is None:
            raise Unanswered(outcome.cause)
        await wait(seconds)
    return outcome
