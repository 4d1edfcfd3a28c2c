"""The log as projections see it: each event with its charge before and after."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Protocol, cast

from ledger.domain import ids
from ledger.domain.events import PaymentEvent
from ledger.domain.events.base import Event, UnknownEvent
from ledger.domain.events.charges import ChargeOpening
from ledger.domain.evolve import evolve
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal
from ledger.payments.streams import PAYMENTS
from ledger.store.records import Recorded

# A payment's events come close together, so a few thousand recent payments spare nearly every read.
_REMEMBERED = 4000

# Giving way this often keeps the next read and the last write moving while a batch is folded.
_EVENTS_PER_TURN = 100


class Change(NamedTuple):
    """`before` is None for a charge's first event. Both are None for an event about no charge."""

    recorded: Recorded
    event: Event
    before: Charge | None = None
    after: Charge | None = None
    payment: Payment | None = None  # the whole of it, after the event


class Histories(Protocol):
    async def read_streams(self, streams: Sequence[str]) -> list[list[Recorded]]: ...


class UnreadableEvent(Refusal):
    """Whatever follows the log stops here. `before` holds the changes of the batch that led up to it."""

    def __init__(self, recorded: Recorded, error: Exception, before: list[Change]) -> None:
        if isinstance(error, UnknownEvent):
            code, self.reason = error.code, error.detail
        else:
            code, self.reason = Code.INTERNAL_ERROR, f"This {recorded.type} is malformed, or does not fit its stream."
        super().__init__(code, f"Stopped at position {recorded.position}. {self.reason}")
        self.position = recorded.position
        self.before = before


def apply(payment: Payment, recorded: Recorded) -> tuple[Payment, Change]:
    event = cast(PaymentEvent, recorded.decode())
    before = None if isinstance(event, ChargeOpening) else payment.charge(event.charge_id)
    payment = evolve(payment, event, recorded.occurred_at, recorded.recorded_at, recorded.actor)
    return payment, Change(recorded, event, before, payment.charge(event.charge_id), payment)


class ChangeReader:
    """Memory stays flat: a payment that has been forgotten is folded again from its stream."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._payments: dict[str, Payment] = {}

    async def changes(self, batch: Sequence[Recorded]) -> list[Change]:
        """Raises `UnreadableEvent` rather than skip anything."""
        forgotten = await self._recall(batch)
        payments = self._payments
        changes: list[Change] = []
        for count, recorded in enumerate(batch, 1):
            stream = recorded.stream
            try:
                if stream in forgotten:
                    payments[stream] = PAYMENTS.fold(Payment(stream), forgotten.pop(stream))
                if stream in payments:
                    payments[stream], change = apply(payments[stream], recorded)
                else:
                    change = Change(recorded, recorded.decode())
            except (UnknownEvent, ValueError, LookupError, AttributeError) as error:
                raise UnreadableEvent(recorded, error, changes) from error
            changes.append(change)
            if count % _EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)
        for stream in list(islice(payments, max(len(payments) - _REMEMBERED, 0))):
            del payments[stream]
        return changes

    async def _recall(self, batch: Sequence[Recorded]) -> dict[str, list[Recorded]]:
        """Readies the batch's payments, and returns the earlier events of those that are not at hand."""
        missing = {}
        for stream, first in {event.stream: event.version for event in reversed(batch)}.items():
            # Taken out and put back, so that the dictionary's order is that of last use.
            known = self._payments.pop(stream, None)
            if known and known.version == first - 1:
                self._payments[stream] = known
            elif ids.is_payment_stream(stream):
                if first == 1:
                    self._payments[stream] = Payment(stream)
                else:
                    missing[stream] = first - 1
        histories = await self._histories.read_streams(list(missing)) if missing else []
        return {stream: history[:count] for (stream, count), history in zip(missing.items(), histories, strict=True)}
