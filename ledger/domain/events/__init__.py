"""Every event in the log. Importing this package makes them all decodable."""

from ledger.domain.events import alarms, books, charges, cleanups, operations, reviews, webhooks
from ledger.domain.events import refunds as returns

__all__ = ["PaymentEvent", "alarms", "books", "charges", "cleanups", "operations", "returns", "reviews", "webhooks"]

PaymentEvent = charges.ChargeOpening | charges.ChargeChange | returns.ReturnEvent | reviews.ReviewEvent
