"""The log as projections see it: each event with its charge before and after."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple, cast

from ledger.domain import ids
from ledger.domain.events import PaymentEvent
from ledger.domain.events.base import Event
from ledger.domain.events.charges import ChargeOpening
from ledger.domain.evolve import evolve
from ledger.domain.payment import Charge, Payment
from ledger.service.log import fold
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded

# A payment's events come close together, so a few thousand recent payments spare nearly every read.
_REMEMBERED = 8000


class Change(NamedTuple):
    """`before` is None for a charge's first event. Both are None for an event about no charge."""

    recorded: Recorded
    event: Event
    before: Charge | None = None
    after: Charge | None = None
    payment: Payment | None = None  # the whole of it, after the event


def apply(payment: Payment, recorded: Recorded) -> tuple[Payment, Change]:
    event = cast(PaymentEvent, recorded.decode())
    before = None if isinstance(event, ChargeOpening) else payment.charge(event.charge_id)
    payment = evolve(payment, event, recorded.occurred_at)
    return payment, Change(recorded, event, before, payment.charge(event.charge_id), payment)


class ChangeReader:
    """Memory stays flat: a payment that has been forgotten is folded again from its stream."""

    def __init__(self, store: PostgresStore) -> None:
        self._store = store
        self._payments: OrderedDict[str, Payment] = OrderedDict()

    async def changes(self, batch: Sequence[Recorded]) -> list[Change]:
        await self._recall(batch)
        changes = []
        for recorded in batch:
            if payment := self._payments.get(recorded.stream):
                self._payments[recorded.stream], change = apply(payment, recorded)
                changes.append(change)
            else:
                changes.append(Change(recorded, recorded.decode()))
        while len(self._payments) > _REMEMBERED:
            self._payments.popitem(last=False)
        return changes

    async def _recall(self, batch: Sequence[Recorded]) -> None:
        """Brings each payment in the batch to the version just before it."""
        versions = {event.stream: event.version - 1 for event in reversed(batch) if ids.is_payment_stream(event.stream)}
        forgotten = []
        for stream, version in versions.items():
            known = self._payments.pop(stream, None)
            self._payments[stream] = known if known and known.version == version else Payment(stream)
            if self._payments[stream].version != version:
                forgotten.append(stream)
        if forgotten:
            for stream, history in zip(forgotten, await self._store.read_streams(forgotten), strict=True):
                self._payments[stream] = fold(Payment(stream), history[: versions[stream]])
