"""Dropping work that waits."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent
from ledger.domain.events.operations import Scope
from ledger.domain.orders import awaits_another_card
from ledger.domain.payment import Charge, Payment
from ledger.domain.sending import withdraw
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
        if "charges" in scopes and _waits(charge, start, end):
            yield drop_charge(charge, reason)
        for refund in charge.refunds:
            waits = charge.refund_status(refund) == "pending" or charge.awaits_approval(refund)
            if "refunds" in scopes and waits and start <= refund.created_at < end:
                events = withdraw(charge, refund, Failure(code="canceled", message=reason))
                yield Drop("refunds", charge.currency, refund.amount, "canceled" if events else "too_late", events)


def drop_charge(charge: Charge, reason: str) -> Drop:
    events = call_off(charge, reason) if _can_be_dropped(charge) else []
    fate: Fate = "canceled" if charge.phase == "requested" else "cancel_requested" if events else "too_late"
    return Drop("charges", charge.currency, charge.terms.amount, fate, events)


def keep_one(
    look_alikes: Iterable[Charge], start: datetime, end: datetime, now: datetime
) -> tuple[Charge, list[Charge]] | None:
    """The charge that pays, and those to drop. None if no charge of theirs can pay."""

    def may_pay(charge: Charge) -> bool:
        expiry = charge.terms.expires_at
        will_expire = _can_be_dropped(charge) and expiry is not None and expiry <= now
        return charge.is_open and not (charge.is_closing or will_expire or awaits_another_card(charge))

    def surest_first(charge: Charge) -> tuple[bool, bool, bool, datetime, str]:
        stays = not (_waits(charge, start, end) and _can_be_dropped(charge))
        return not charge.pays, not stays, charge.phase == "requested", charge.created_at, charge.id

    live = [charge for charge in look_alikes if charge.pays or may_pay(charge)]
    if not live:
        return None
    kept = min(live, key=surest_first)
    return kept, [charge for charge in live if charge is not kept and _waits(charge, start, end)]


def _waits(charge: Charge, start: datetime, end: datetime) -> bool:
    is_ours_to_send = charge.status == "pending" and not charge.is_closing and not charge.is_driven_elsewhere
    return is_ours_to_send and start <= charge.created_at < end


def _can_be_dropped(charge: Charge) -> bool:
    return charge.phase in ("requested", "started")
