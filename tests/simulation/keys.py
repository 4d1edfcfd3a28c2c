"""In some histories everyone but one admin has a refund limit."""

from datetime import timedelta

from ledger.access.rules import ApiKey
from ledger.domain.events import refunds, reviews
from tests.simulation.rules import CURRENCIES, require

APPROVER = "approver"
LIMIT = 7_000


class LimitedKeys:
    def __init__(self, is_limited):
        self._is_limited = is_limited

    async def named(self, name):
        limits = dict.fromkeys(CURRENCIES, LIMIT)
        return ApiKey(name, name, "admin", refund_limits=limits) if self._is_limited else None

    def check_sent(self, refund_id, changes):
        """A refund that leaves was approved, or fits the limit beside its asker's others that needed no approval."""
        if not self._is_limited:
            return
        asked = [change for change in changes if isinstance(change.event, refunds.RefundRequested)]
        opened = (change.event for change in changes if isinstance(change.event, reviews.ReviewOpened))
        approvals = {event.refund_id: event.review_id for event in opened if event.kind == "refund_approval"}
        if refund_id in approvals:
            answers = (change.event for change in changes if isinstance(change.event, reviews.ReviewResolved))
            approved = any((event.review_id, event.choice) == (approvals[refund_id], "send") for event in answers)
            require(approved, "approval", refund_id, "was sent before it was approved")
            return
        own = next(change.recorded for change in asked if change.event.refund_id == refund_id)
        total = sum(
            change.event.amount
            for change in asked
            if change.recorded.actor == own.actor == "shop"
            and change.event.refund_id not in approvals
            and timedelta(0) <= own.occurred_at - change.recorded.occurred_at < timedelta(hours=24)
        )
        require(total <= LIMIT, "limit", refund_id, "took its key's day to", total)
