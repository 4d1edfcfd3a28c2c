"""Opening and settling reviews."""

from collections.abc import Container

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, refunds, reviews
from ledger.domain.payment import Charge
from ledger.domain.values import Choice, ReviewKind

# A provider that keeps changing its word would otherwise open and settle the same review for ever.
_MAX_ASKINGS = 3


def ask_a_person(
    charge: Charge, kind: ReviewKind, evidence: str, *choices: Choice, refund_id: str | None = None
) -> list[PaymentEvent]:
    """Not while the question is open, nor once a person has answered it on the same evidence."""
    earlier = [r for r in charge.reviews if (r.refund_id, r.kind, r.choices) == (refund_id, kind, choices)]
    if any(review.is_open or (review.choice and review.evidence == evidence) for review in earlier):
        return []
    question = f"{kind}:{','.join(choices)}" + (f":{len(earlier) + 1}" if earlier else "")
    return [
        reviews.ReviewOpened(
            charge_id=charge.id,
            refund_id=refund_id,
            review_id=ids.review_id(refund_id or charge.id, question),
            kind=kind,
            evidence=evidence,
            choices=choices,
        )
    ]


def ask_for_approval(request: refunds.RefundRequested, asker: str, why: str) -> PaymentEvent:
    """Stored with the request, so that no worker ever sees the refund without it."""
    return reviews.ReviewOpened(
        charge_id=request.charge_id,
        refund_id=request.refund_id,
        review_id=ids.review_id(request.refund_id, "refund_approval"),
        kind="refund_approval",
        evidence=why,
        choices=("send", "mark_failed"),
        asked_by=asker,
    )


def settle_reviews(
    charge: Charge, kinds: Container[ReviewKind], reason: str, refund_id: str | None = None, final: bool = True
) -> list[PaymentEvent]:
    """News that is not `final` leaves a question that keeps coming back to its person."""
    asked = [review.kind for review in charge.reviews if review.refund_id == refund_id]
    return [
        reviews.ReviewResolved(charge_id=charge.id, review_id=review.id, reason=reason)
        for review in charge.open_reviews(refund_id)
        if review.kind in kinds and (final or asked.count(review.kind) < _MAX_ASKINGS)
    ]
