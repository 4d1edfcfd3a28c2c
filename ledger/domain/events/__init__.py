"""Every event in the log. Importing this package makes them all decodable."""

from ledger.domain.events import alarms, books, charges, cleanups, disputes, operations, refunds, reviews, webhooks

__all__ = [
    "PaymentEvent",
    "alarms",
    "books",
    "charges",
    "cleanups",
    "disputes",
    "operations",
    "refunds",
    "reviews",
    "webhooks",
]

PaymentEvent = (
    charges.ChargeOpening | charges.ChargeChange | refunds.RefundEvent | disputes.DisputeRecorded | reviews.ReviewEvent
)
