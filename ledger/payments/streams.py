"""Reading a payment from its stream."""

from ledger.domain.evolve import evolve
from ledger.domain.payment import Payment
from ledger.service.aggregate import Aggregate

PAYMENTS = Aggregate(
    Payment, lambda payment, event, stored: evolve(payment, event, stored.occurred_at, stored.recorded_at, stored.actor)
)
