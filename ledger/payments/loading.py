"""Reading payments. A long one is kept in memory, so that reading it again costs only its new events."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ledger.domain.payment import Payment
from ledger.payments.streams import PAYMENTS
from ledger.store.batching import MAX_BATCH
from ledger.store.records import Recorded, Store

LONG_EVENTS = 32
# Of all the kept payments together. The one read last stays, however long.
MOST_KEPT_EVENTS = 50_000


class _Kept(NamedTuple):
    payment: Payment
    last: Recorded

    def is_borne_out_by(self, history: Sequence[Recorded]) -> bool:
        """An event's hash covers all before it, so a log that has gone back in time does not pass."""
        place = self.last.version - history[0].version if history else -1
        return 0 <= place < len(history) and history[place] == self.last


class PaymentLoader:
    """Every read asks the store, so none is stale."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[str, _Kept] = {}  # in order of last use

    async def load(self, stream: str) -> Payment:
        if kept := self._kept.get(stream):
            end = await self._store.read_stream_from(stream, kept.last.version)
            if kept.is_borne_out_by(end):
                return self._fold(kept.payment, end)
            self._kept.pop(stream, None)
        return self._fold(Payment(stream), await self._store.read_stream(stream))

    async def load_many(self, streams: Iterable[str]) -> dict[str, Payment]:
        names, payments = list(dict.fromkeys(streams)), {}
        others = [name for name in names if name not in self._kept]
        for start in range(0, len(others), MAX_BATCH):
            batch = others[start : start + MAX_BATCH]
            for name, history in zip(batch, await self._store.read_streams(batch), strict=True):
                payments[name] = self._fold(Payment(name), history)
        return {name: payments.get(name) or await self.load(name) for name in names}

    def _fold(self, payment: Payment, history: Sequence[Recorded]) -> Payment:
        """`history` runs to the stream's end, and holds at least what `payment` lacks."""
        if not history or history[-1].version < LONG_EVENTS:
            return PAYMENTS.fold(payment, history)
        # Many callers may have been waiting for the same events, and only the first need fold them.
        kept = self._kept.pop(payment.stream, None)
        if kept and kept.is_borne_out_by(history):
            payment = kept.payment
        payment = PAYMENTS.fold(payment, history[payment.version + 1 - history[0].version :])
        if not kept or kept.payment is not payment:
            self._make_room(payment.version)
        self._kept[payment.stream] = _Kept(payment, history[-1])
        return payment

    def _make_room(self, events: int) -> None:
        events += sum(kept.payment.version for kept in self._kept.values())
        while events > MOST_KEPT_EVENTS and self._kept:
            events -= self._kept.pop(next(iter(self._kept))).payment.version
