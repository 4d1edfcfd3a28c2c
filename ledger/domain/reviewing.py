"""Opening and settling reviews."""

from collections.abc import Container

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, reviews
from ledger.domain.payment import Charge
from ledger.domain.values import Choice, ReviewKind


def ask_a_person(
    charge: Charge, kind: ReviewKind, evidence: str, *choices: Choice, refund_id: str | None = None
) -> list[PaymentEvent]:
    """The same question is asked once, however often the provider repeats its cause."""
    review_id = ids.review_id(refund_id or charge.id, f"{kind}:{','.join(choices)}")
    if any(review.id == review_id for review in charge.reviews):
        return []
    return [
        reviews.ReviewOpened(
            charge_id=charge.id,
            refund_id=refund_id,
            review_id=review_id,
            kind=kind,
            evidence=evidence,
            choices=choices,
        )
    ]


def settle_reviews(
    charge: Charge, kinds: Container[ReviewKind], reason: str, refund_id: str | None = None
) -> list[PaymentEvent]:
    return [
        reviews.ReviewResolved(charge_id=charge.id, review_id=review.id, reason=reason)
        for review in charge.open_reviews(refund_id)
        if review.kind in kinds
    ]
