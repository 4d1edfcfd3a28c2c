"""People's names for what the API gives as codes."""

import re
from datetime import timedelta
from typing import Literal, NamedTuple

from api.presenting.display import money
from ledger.cleanups.views import CleanupView
from ledger.domain.money import major_units
from ledger.domain.values import Failure
from ledger.payments.views import ChargeView, DisputeView, RefundView
from projections.duplicates.rules import Confidence

Tone = Literal["good", "bad", "warn", "info", "plain"]


class Badge(NamedTuple):
    text: str
    tone: Tone


STATUSES = {
    "succeeded": Badge("Succeeded", "good"),
    "pending": Badge("Pending", "info"),
    "requires_action": Badge("Awaiting customer", "info"),
    "authorized": Badge("Hold", "info"),
    "needs_review": Badge("Needs review", "warn"),
    "failed": Badge("Failed", "bad"),
    "canceled": Badge("Cancelled", "plain"),
}
ORDER_STATES = {
    "unpaid": Badge("Unpaid", "bad"),
    "paid": Badge("Paid", "good"),
    "refunded": Badge("Refunded", "plain"),
} | {state: STATUSES[state] for state in ("pending", "requires_action", "authorized")}
CONFIDENCES: dict[Confidence, Badge] = {
    "certain": Badge("Certain", "bad"),
    "likely": Badge("Likely", "warn"),
    "possible": Badge("Possible", "plain"),
}
CLEANUP_STATUSES = {
    "planned": Badge("Planned", "plain"),
    "running": Badge("Running", "info"),
    "done": Badge("Finished", "plain"),
    "canceled": Badge("Cancelled", "plain"),
}
CLEANUP_OUTCOMES = {
    "refunded": Badge("Refunded", "good"),
    "pending": Badge("Refunding", "info"),
    "needs_review": Badge("Needs review", "warn"),
    "failed": Badge("Failed", "bad"),
    "skipped": Badge("Skipped", "plain"),
    "planned": Badge("To refund", "plain"),
}
PASSED_OVER = {
    "confidence": "graded {}",
    "period": "graded {} but outside the period",
    "pending": "graded {} but not paid yet",
}
NOT_NEEDED = Badge("Not needed", "plain")
NO_APOLOGY = {"no_address": "no address", "no_smtp": "no mail server", "undeliverable": "undeliverable"}
APOLOGIES = {"waiting": "To be sent", "sent": "Sent"} | {
    state: f"Contact them: {why}" for state, why in NO_APOLOGY.items()
}
RECONCILIATIONS = {
    "agrees": Badge("Agrees", "good"),
    "incomplete": Badge("Not complete", "info"),
    "differs": Badge("Differs", "bad"),
    "failed": Badge("Did not finish", "warn"),
}
FINDINGS = {
    "different": Badge("Different", "bad"),
    "only_ours": Badge("Only ours", "bad"),
    "only_theirs": Badge("Only theirs", "bad"),
    "in_flight": Badge("In flight", "info"),
    "unbooked": Badge("Not booked", "plain"),
    "matched": Badge("Matched", "good"),
}
STATEMENT_LINES = {
    "opening": "Opening balance",
    "late": "Recorded late",
    "charges": "Charges",
    "refunds": "Refunds",
    "disputes": "Disputes",
    "fees": "Fees",
    "payouts": "Payouts",
    "other": "Other",
}
REFUND_REASONS = {
    "requested_by_customer": "Requested by the customer",
    "duplicate": "Duplicate",
    "fraudulent": "Fraudulent (Stripe also blocks the card)",
}
REVIEW_KINDS = {
    "amount_mismatch": "The provider reports another amount",
    "unknown_status": "The provider reports a status that is new to us",
    "late_success": "Money moved after we had given up",
    "refund_untraced": "A refund met an error and left no trace",
    "refund_after_restore": "A refund may repeat one from before a restore",
    "refund_repeated": "The provider made a refund twice",
    "kept_charge_returned": "The kept charge no longer pays for the order",
    "refund_approval": "A refund needs a second person's approval",
}
_REVIEW_CHOICES = {
    "accept": "Accept it as recorded",
    "cancel": "Cancel the charge",
    "send": "Send the refund",
    "mark_failed": "Mark the refund as not made",
}
_APPROVAL_CHOICES = {"send": "Approve and send the refund", "mark_failed": "Reject the refund"}


def review_choice(kind: str, choice: str) -> str:
    return (_APPROVAL_CHOICES if kind == "refund_approval" else _REVIEW_CHOICES)[choice]


def badge(charge: ChargeView) -> Badge:
    """A refunded or disputed charge is still `succeeded` to the API, which is not what an agent needs to see first."""
    if charge.status != "succeeded":
        return STATUSES[charge.status]
    if any(dispute.funds_withdrawn for dispute in charge.disputes):
        return Badge("Disputed", "bad")
    if charge.amount_reversed:
        return Badge("Reversed", "bad")
    if any(refund.status == "needs_review" for refund in charge.refunds):
        return Badge("Refund in review", "warn")
    if not charge.is_settled:
        return Badge("Refund pending", "info")
    if charge.amount_refunded:
        return Badge("Refunded" if charge.amount_refunded >= charge.amount_captured else "Partly refunded", "plain")
    return STATUSES["succeeded"]


def dispute_badge(dispute: DisputeView) -> Badge:
    text = dispute_status(dispute.status).capitalize()
    if dispute.status.endswith("needs_response"):
        return Badge(text, "warn")
    return Badge(text, "bad" if dispute.funds_withdrawn else "good" if dispute.status == "won" else "plain")


def decline(failure: Failure | None) -> str:
    return plain(failure.decline_code or failure.code).capitalize() if failure else ""


def refunder(refund: RefundView) -> str:
    if refund.on_behalf_of:
        return f"{refund.on_behalf_of}, through {refund.actor}"
    return refund.actor or "Outside the ledger"


def cleanup_badge(cleanup: CleanupView) -> Badge:
    """`done` says only that no work is left."""
    progress = cleanup.progress
    if cleanup.status != "done":
        return CLEANUP_STATUSES[cleanup.status]
    if cleanup.still_owed:
        return Badge("Finished, with money still owed", "bad")
    if not progress.refunded:
        return Badge("Finished: nothing refunded", "plain")
    if rest := progress.failed + progress.skipped:
        return Badge(f"Finished: {rest:,} not refunded", "plain")
    return Badge("Done", "good")


def refund_delay(reason: str) -> str:
    return {
        "insufficient_funds": "The shop's balance at Stripe is too low. Add funds, or the refund will fail in time.",
        "charge_pending": "The charge itself has not settled yet.",
        "processing": "Stripe is still processing it.",
    }.get(reason, f"The provider's reason: {plain(reason)}.")


def dispute_status(status: str) -> str:
    return {
        "warning_needs_response": "an inquiry that needs an answer",
        "warning_under_review": "an inquiry that the bank is reviewing",
        "warning_closed": "an inquiry that was closed",
        "needs_response": "needs an answer",
    }.get(status, plain(status))


def evidence(stored: str) -> str:
    """A review keeps its amounts in minor units, as the API gives them, and quotes the provider's codes."""
    if (text := stored.removesuffix(" (minor units).")) != stored:
        return re.sub(r"\b(\d+) ([A-Z]{3})\b", lambda found: money(int(found[1]), found[2]), text) + "."
    return re.sub(r"(?<=')[a-z_]+(?=')", lambda code: plain(code[0]), stored)


def spelled_out(amount: int, currency: str) -> str:
    """With no mark that could be taken for a separator of thousands."""
    whole, part = divmod(abs(major_units(amount, currency)), 1)
    fraction = f" and {int(part * 1000)} thousandths" if part else ""
    return f"{'minus ' if amount < 0 else ''}{currency} {int(whole)}{fraction}"


def plain(code: str) -> str:
    return code.replace("_", " ")


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' if noun and number != 1 else ''}".strip()


def gap(seconds: int | None) -> str:
    """From a kept charge to its duplicate."""
    return "" if seconds is None else f"{span(timedelta(seconds=seconds))} {'earlier' if seconds < 0 else 'later'}"


def span(length: timedelta) -> str:
    """In the largest unit of which there are at least two."""
    seconds = abs(int(length.total_seconds()))
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(seconds // size, unit)
    return count(seconds, "second") if seconds else "under a second"
