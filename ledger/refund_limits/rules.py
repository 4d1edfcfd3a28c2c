"""Counting a key's refunds against its limit, and who may approve one that is past it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from ledger.access.names import may_be_one_person
from ledger.controls.rules import Controls
from ledger.domain.events import PaymentEvent
from ledger.domain.events.operations import CountedAmount, RefundsCounted
from ledger.domain.events.refunds import RefundRequested
from ledger.domain.money import written
from ledger.domain.payment import Charge, Review
from ledger.domain.refusals import Code, Refusal
from ledger.domain.reviews import ask_for_approval
from ledger.domain.values import Choice

# Any 24 hours: a calendar day would allow twice the limit around midnight.
DAY = timedelta(hours=24)


class PastLimit(NamedTuple):
    request: RefundRequested
    why: str


@dataclass(slots=True)
class Allowance:
    """What a key may still refund by itself. A refund that fails stays counted, as it may yet turn up."""

    name: str
    limits: Mapping[str, int]
    now: datetime
    version: int = 0
    counted: tuple[CountedAmount, ...] = ()
    is_count_lost: bool = False
    taken: list[str] = field(default_factory=list)

    def take(self, refund: RefundRequested) -> str | None:
        """Counts the refund, or says why it is past the limit."""
        amount, currency = refund.amount, refund.currency
        if currency not in self.limits:
            return f"{self.name} may refund nothing in {currency} without approval."
        if self.is_count_lost:
            return f"The database was restored, so what {self.name} has refunded in the last 24 hours is not known."
        recent = [each for each in self.counted if self.now < each.until + DAY]
        limit, used = self.limits[currency], sum(each.amount for each in recent if each.currency == currency)
        if used + amount > limit:
            left = written(max(limit - used, 0), currency)
            return f"{self.name} may refund {written(limit, currency)} in 24 hours, and had {left} of that left."
        self.counted = _with(recent, CountedAmount(currency=currency, amount=amount, until=self.now))
        self.taken.append(refund.refund_id)
        return None

    def count(self, events: Iterable[PaymentEvent]) -> list[PastLimit]:
        """Counts the refunds that these events request, but for those that it returns."""
        requests = (event for event in events if isinstance(event, RefundRequested))
        return [PastLimit(request, why) for request in requests if (why := self.take(request))]

    def approvals_for(self, events: Iterable[PaymentEvent], asker: str) -> list[PaymentEvent]:
        """Counts them, and gives a review for each that is past the limit."""
        return [ask_for_approval(request, asker, why) for request, why in self.count(events)]

    def events(self) -> list[RefundsCounted]:
        return [RefundsCounted(refund_ids=tuple(self.taken), counted=self.counted)] if self.taken else []


def is_count_lost(controls: Controls, now: datetime) -> bool:
    """The provider gives forgotten refunds back, but not who asked for them."""
    if controls.hold and controls.hold.cause != "restart":
        return True
    forgotten_until = controls.restore.forgotten_until if controls.restore else None
    return forgotten_until is not None and now < forgotten_until + DAY


def why_not_theirs(charge: Charge, review: Review, actor: str, is_admin: bool, choice: Choice) -> Refusal | None:
    """Another admin approves or rejects. Whoever asked can only take the refund back."""
    if review.asked_by is None or review.refund_id is None:
        return None
    askers = filter(None, (review.asked_by, charge.refund(review.refund_id).on_behalf_of))
    is_asker = any(may_be_one_person(actor, asker) for asker in askers)
    if choice == "mark_failed" if is_asker else is_admin:
        return None
    return Refusal(Code.FORBIDDEN, f"This refund waits for an admin other than {review.asked_by}, who asked for it.")


def _with(counted: list[CountedAmount], new: CountedAmount) -> tuple[CountedAmount, ...]:
    """Those of one hour are added up, so that the list stays short however many refunds there are."""

    def slot(each: CountedAmount) -> tuple[str, float]:
        return each.currency, each.until.timestamp() // 3600

    alike = [new, *(each for each in counted if slot(each) == slot(new))]
    amount, until = sum(each.amount for each in alike), max(each.until for each in alike)
    others = (each for each in counted if slot(each) != slot(new))
    return (*others, CountedAmount(currency=new.currency, amount=amount, until=until))
