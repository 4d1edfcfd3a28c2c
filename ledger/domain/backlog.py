"""Dropping work that waits."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, returns
from ledger.domain.events.operations import Scope
from ledger.domain.payment import Charge, Payment, Refund
from ledger.domain.values import Failure

Fate = Literal["canceled", "cancel_requested", "too_late"]


class Drop(NamedTuple):
    """What becomes of one pending charge or refund."""

    scope: Scope
    currency: str
    amount: int
    fate: Fate
    events: list[PaymentEvent]


def drops(payment: Payment, scopes: Collection[Scope], start: datetime, end: datetime, reason: str) -> Iterator[Drop]:
    for charge in payment.charges:
        waits = charge.status == "pending" and not charge.is_closing and not charge.is_imported
        if "charges" in scopes and waits and start <= charge.created_at < end:
            events = call_off(charge, reason) if charge.phase in ("requested", "started") else []
            fate: Fate = "canceled" if charge.phase == "requested" else "cancel_requested" if events else "too_late"
            yield Drop("charges", charge.currency, charge.terms.amount, fate, events)
        for refund in charge.refunds:
            if "refunds" in scopes and charge.refund_status(refund) == "pending" and start <= refund.created_at < end:
                events = withdraw(charge, refund, Failure(code="canceled", message=reason))
                yield Drop("refunds", charge.currency, refund.amount, "canceled" if events else "too_late", events)


def withdraw(charge: Charge, refund: Refund, failure: Failure) -> list[PaymentEvent]:
    """Only a refund that no process may yet send can be taken back. One in review waits for its person."""
    if refund.phase != "requested" or charge.open_reviews(refund.id):
        return []
    return [returns.RefundFailed(charge_id=charge.id, refund_id=refund.id, failure=failure)]
