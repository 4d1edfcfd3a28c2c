"""Reading a payment from its stream."""

from collections.abc import Iterable

from ledger.domain.evolve import evolve
from ledger.domain.payment import Payment
from ledger.service.aggregate import Aggregate
from ledger.store.records import Recorded

PAYMENTS = Aggregate(
    Payment, lambda payment, event, stored: evolve(payment, event, stored.occurred_at, stored.recorded_at, stored.actor)
)


def fold_until(stream: str, history: Iterable[Recorded], position: int | None) -> Payment:
    """The payment as it stood at this position of the log or, given None, at its end."""
    inside = (event for event in history if position is None or event.position <= position)
    return PAYMENTS.fold(Payment(stream), inside)
