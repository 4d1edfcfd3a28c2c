"""Whether a refund may be sent, and what it means when a send brings no refund."""

from datetime import datetime

from ledger.domain import ids
from ledger.domain.calls import CALLER_RETURNS_WITHIN, MAX_UNANSWERED_RECORDED
from ledger.domain.events import PaymentEvent, charges, refunds
from ledger.domain.payment import Charge, Refund
from ledger.domain.reviews import ask_a_person, settle_reviews
from ledger.domain.values import Failure, Operation, ReviewKind

LEFT_BY_ITS_CALLER = "It came through the guard, the provider shows no such refund, and its caller has not asked again."


def start_refund(charge: Charge, refund_id: str, kept: Charge | None) -> list[PaymentEvent]:
    """After a read that did not find the refund: let it be sent, fail it, or ask a person.

    Every send is asked the same questions. `kept` is the best of the charges that the refund rests on.
    """
    refund = charge.find_refund(refund_id)
    if refund is None or refund.phase not in ("requested", "started") or charge.open_reviews(refund.id):
        return []
    if refund.key_spent:
        evidence = "The provider answered with an error of its own and shows no refund. It may still make one."
        return ask_a_person(charge, "refund_untraced", evidence, "mark_failed", refund_id=refund.id)
    obstacles = _obstacles(charge, refund, kept)
    if obstacles and refund.phase == "requested":
        return [refunds.RefundFailed(charge_id=charge.id, refund_id=refund.id, failure=obstacles[0])]
    for kind, evidence in _doubts(charge, obstacles):
        if asked := ask_a_person(charge, kind, evidence, "send", "mark_failed", refund_id=refund.id):
            return asked
    if refund.phase == "started":
        return [] if refund.resent else [refunds.RefundResent(charge_id=charge.id, refund_id=refund.id)]
    # A caller of the guard cannot wait for days behind a pending refund.
    if not refund.guard and any(other.provider_key and other.is_open for other in charge.refunds):
        return []
    key = ids.provider_key(refund.id, "refund")
    return [refunds.RefundStarted(charge_id=charge.id, refund_id=refund.id, provider_key=key)]


def withdraw(charge: Charge, refund: Refund, failure: Failure) -> list[PaymentEvent]:
    """Only a refund that no process may yet send can be taken back. One in doubt waits for its person."""
    is_in_doubt = any(review.kind != "refund_approval" for review in charge.open_reviews(refund.id))
    if refund.phase != "requested" or is_in_doubt:
        return []
    unasked = settle_reviews(charge, ("refund_approval",), failure.message, refund.id)
    return [*unasked, refunds.RefundFailed(charge_id=charge.id, refund_id=refund.id, failure=failure)]


def left_by_callers(charge: Charge, now: datetime) -> list[PaymentEvent]:
    """After a read that did not find them. The worker cannot send the guard's refunds, so a person is asked."""
    events: list[PaymentEvent] = []
    for refund in charge.refunds:
        is_untraced = refund.guard and refund.phase in ("requested", "started")
        if is_untraced and now - refund.created_at >= CALLER_RETURNS_WITHIN and not charge.open_reviews(refund.id):
            events += ask_a_person(charge, "refund_untraced", LEFT_BY_ITS_CALLER, "mark_failed", refund_id=refund.id)
    return events


def bears(kept: Charge, refund: Refund) -> bool:
    """Whether the refund of a duplicate may rest on this charge. A cleanup asks more of it than a person does."""
    return kept.is_fully_paid if refund.kept_charge_id else kept.can_be_kept


def refund_rejected(charge: Charge, refund_id: str, failure: Failure) -> list[PaymentEvent]:
    """The provider turned a send down, and a read made afterwards did not find the refund."""
    refund = charge.find_refund(refund_id)
    if refund is None or refund.phase != "started" or refund.key_spent or charge.open_reviews(refund_id):
        return []
    if refund.resent:
        evidence = f"The provider refused one try, and another may still make the refund. It said: {failure.message}"
        return ask_a_person(charge, "refund_untraced", evidence, "mark_failed", refund_id=refund_id)
    return [refunds.RefundFailed(charge_id=charge.id, refund_id=refund_id, failure=failure)]


def fail_unknown_charge(charge: Charge, refund_id: str, failure: Failure) -> list[PaymentEvent]:
    """The provider does not know the charge, as when an export came from another account."""
    refund = charge.find_refund(refund_id)
    if refund is None or refund.phase != "requested":
        return []
    return [refunds.RefundFailed(charge_id=charge.id, refund_id=refund_id, failure=failure)]


def refund_unanswered(
    charge: Charge, refund_id: str, operation: Operation, cause: str, key_spent: bool
) -> list[PaymentEvent]:
    refund = charge.find_refund(refund_id)
    if refund is None:
        return []
    if refund.unanswered_calls >= MAX_UNANSWERED_RECORDED and (refund.key_spent or not key_spent):
        return []
    return [
        charges.ProviderCallUnanswered(
            charge_id=charge.id, refund_id=refund_id, operation=operation, cause=cause, key_spent=key_spent
        )
    ]


def _obstacles(charge: Charge, refund: Refund, kept: Charge | None) -> list[Failure]:
    found = []
    if kept and not bears(kept, refund):
        fate = f"turned out to be {kept.merged_into}" if kept.merged_into else "was refunded, disputed or reversed"
        message = f"{kept.id} {fate}, so this charge may be all that pays for the order."
        found.append(Failure(code="kept_charge_returned", message=message))
    if charge.is_blocked_by_dispute:
        found.append(Failure(code="charge_disputed", message="The charge was disputed before the refund was made."))
    if charge.amount_left < 0:
        message = "A refund made elsewhere left too little of the charge for this one."
        found.append(Failure(code="refund_exceeds_charge", message=message))
    return found


def _doubts(charge: Charge, obstacles: list[Failure]) -> list[tuple[ReviewKind, str]]:
    """What a person must weigh. Once a send has left it may still land, so an obstacle can no longer fail it."""
    doubts: list[tuple[ReviewKind, str]] = []
    for obstacle in obstacles:
        kind: ReviewKind = "kept_charge_returned" if obstacle.code == "kept_charge_returned" else "refund_untraced"
        doubts.append((kind, f"{obstacle.message} An earlier try went unanswered, and may still make the refund."))
    if lost := ", ".join(other.id for other in charge.refunds if other.resurfaced and other.phase != "failed"):
        evidence = f"A refund that we had lost or given up turned up on this charge: {lost}. This one may repeat it."
        doubts.append(("refund_after_restore", evidence))
    return doubts
