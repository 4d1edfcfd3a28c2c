"""What waits for a person."""

from ledger.domain.events.base import Event
from ledger.domain.values import Choice, ReviewKind


class ReviewOpened(Event):
    """No rule settles this safely."""

    stored_as = ("ReviewOpened", 1)
    charge_id: str
    refund_id: str | None = None
    review_id: str
    kind: ReviewKind
    evidence: str
    choices: tuple[Choice, ...]
    asked_by: str | None = None  # of a refund that waits for approval


class ReviewResolved(Event):
    """A person chose or, with no `choice`, later events settled it."""

    stored_as = ("ReviewResolved", 1)
    charge_id: str
    review_id: str
    choice: Choice | None = None
    reason: str


ReviewEvent = ReviewOpened | ReviewResolved
