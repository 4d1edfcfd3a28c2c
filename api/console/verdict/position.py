"""Where a customer stands: each line that they may see on their statement, and what is owed back. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Literal, NamedTuple

from ledger.domain import commands
from ledger.domain.decide import decide
from ledger.domain.payment import Charge, Charges, Dispute, Payment, Refund
from ledger.domain.references import SHARED_FROM
from ledger.domain.refusals import Refusal
from projections.duplicates.alike import (
    DEFAULT_WINDOW_SECONDS,
    DIFFERENT_ADDRESSES,
    DIFFERENT_CUSTOMERS,
    Candidate,
    against,
    candidate_of,
    payer_name,
    same_payer,
)
from projections.duplicates.links import Links
from projections.duplicates.rules import Group, find_groups
from projections.duplicates.twins import groups_before_returns, sure_groups_around

LineState = Literal["paid", "checking", "waiting", "hold", "declined", "released", "unsent"]

_DECIDED = ("won", "lost", "warning_closed", "prevented", "charge_refunded")
_BY_TIME = attrgetter("created_at", "id")


class Grading(NamedTuple):
    """What the duplicate rules say around one charge."""

    sure: list[Group]  # those that pay for its order, whatever has gone back since
    resembling: list[Group]  # its `possible` groups, on the same footing
    adjoining: list[Group]  # the sure groups of the other charges in those
    reported: list[Group]  # its groups in the report as it is now


@dataclass(frozen=True, slots=True)
class Money:
    """What became of some paid charges in one currency."""

    currency: str
    taken: int
    refunded: int
    refunding: int
    in_review: int  # refunds that may or may not have been made
    to_approve: int  # refunds that are not sent unless an admin approves
    failed: int  # refunds that did not go through, and that no later one replaces
    disputed: int  # in a chargeback that is not decided
    charged_back: int
    reversed: int  # taken back by the bank with no dispute

    @property
    def net(self) -> int:
        """What the shop keeps if all that is under way goes the customer's way. Below zero, they were paid twice."""
        back = self.refunded + self.refunding + self.in_review + self.to_approve
        return self.taken - back - self.disputed - self.charged_back - self.reversed


class Repayment(NamedTuple):
    charge: Charge
    amount: int


@dataclass(frozen=True, slots=True)
class Position:
    subject: Charge
    order: Sequence[Charge]  # the paid charges for the subject's purchase, oldest first; none if it is unpaid
    others: Sequence[Charge]  # the payer's other lines, oldest first
    money: Money  # of `order`
    owed: int  # what the order's charges hold beyond its price
    repayment: Repayment | None  # the next refund towards that
    is_certain: bool  # every charge of the order has its reference
    group: Group | None  # the report's, which a person may dismiss
    doubt: Group | None  # a group that the rules cannot call either way

    @property
    def price(self) -> int:
        return amount_of(self.subject)

    @property
    def others_are_duplicated(self) -> bool:
        groups = find_groups(_weighed(*self.others_in("paid")), DEFAULT_WINDOW_SECONDS)
        return any(group.confidence != "possible" for group in groups)

    @property
    def has_open_inquiry(self) -> bool:
        return any(is_inquiry(d) and is_undecided(d) for charge in self.order for d in charge.disputes)

    @property
    def has_won_its_disputes(self) -> bool:
        was_won = any(dispute.status == "won" for charge in self.order for dispute in charge.disputes)
        return was_won and not (self.money.disputed or self.money.charged_back)

    def others_in(self, *states: LineState) -> list[Charge]:
        return [other for other in self.others if state_of(other) in states]


def subject_of(charge: Charge, attempts: Sequence[Charge]) -> Charge:
    """The verdict on an unpaid attempt is the verdict on the one that paid its order, or else took its place."""
    if charge.phase == "succeeded":
        return charge
    rivals = [other for other in attempts if _is_theirs(charge, other) and not against(_weighed(charge, other))]
    paid = [other for other in rivals if other.phase == "succeeded"]
    live = [other for other in rivals if other.is_open and charge.is_dead]
    return next(iter(paid + live), charge)


def grade(charge_id: str, candidates: Collection[Candidate]) -> Grading:
    before = groups_before_returns(candidates)
    now = find_groups(candidates, DEFAULT_WINDOW_SECONDS)
    sure = sure_groups_around(before, charge_id)
    order = {charge_id, *(member.id for group in sure for member in group.members)}

    def touching(names: set[str], groups: Iterable[Group]) -> list[Group]:
        return [group for group in groups if any(member.id in names for member in group.members)]

    resembling = touching(order, (group for group in before if group.confidence == "possible"))
    beside = {member.id for group in resembling for member in group.members} - order
    adjoining = touching(beside, (group for group in before if group.confidence != "possible"))
    return Grading(sure, resembling, adjoining, touching(order, now))


def position_of(subject: Charge, around: Iterable[Charge], grading: Grading) -> Position:
    """`around` has the members of `grading`, and any others. Those that are not this payer's are left out."""
    charges = {charge.id: charge for charge in (*around, subject) if not charge.merged_into}
    order = sorted(_order(subject, charges, grading), key=_BY_TIME)
    in_order = {charge.id for charge in order}
    rest = [charge for charge in charges.values() if charge.id != subject.id and charge.id not in in_order]
    money = money_of(order, subject.currency)
    owed = max(money.net - amount_of(subject), 0)
    within = [group for group in grading.reported if all(member.id in in_order for member in group.members)]
    doubts = [group for group in grading.reported if group not in within]
    return Position(
        subject=subject,
        order=order,
        others=sorted(_lines(subject, rest), key=_BY_TIME),
        money=money,
        owed=owed,
        repayment=_repayment(subject, order, grading.sure + grading.adjoining, owed) if owed else None,
        is_certain=any(group.confidence == "certain" and len(group.members) == len(order) for group in grading.sure),
        group=next(iter(within + doubts if owed else doubts), None),
        doubt=next((group for group in doubts if not _names_separate_orders(group)), None),
    )


def money_of(paid: Sequence[Charge], currency: str) -> Money:
    refunds = [(charge.refund_status(r), r.amount) for charge in paid for r in charge.refunds if r.is_open]
    to_approve = sum(r.amount for charge in paid for r in charge.refunds if charge.awaits_approval(r))
    disputes = [dispute for charge in paid for dispute in charge.disputes]
    left = sum(charge.amount_left for charge in paid)
    return Money(
        currency=currency,
        taken=sum(charge.amount_captured for charge in paid),
        refunded=sum(charge.amount_refunded for charge in paid),
        refunding=sum(amount for status, amount in refunds if status != "needs_review"),
        in_review=sum(amount for status, amount in refunds if status == "needs_review") - to_approve,
        to_approve=to_approve,
        failed=max(min(_not_made_good(paid, left), left), 0),
        disputed=sum(d.amount_withdrawn or d.amount for d in disputes if is_undecided(d) and not is_inquiry(d)),
        charged_back=sum(d.amount_withdrawn for d in disputes if not is_undecided(d) or is_inquiry(d)),
        reversed=sum(charge.amount_reversed for charge in paid),
    )


def state_of(charge: Charge) -> LineState:
    if charge.phase == "succeeded":
        return "paid"
    if charge.is_open:
        states: dict[str, LineState] = {"requires_action": "waiting", "authorized": "hold"}
        return states.get(charge.status, "checking")
    if charge.voucher or not (charge.card or charge.provider_charge_id or _was_declined(charge)):
        return "unsent"  # it never reached a bank, so no statement shows it
    return "declined" if charge.phase == "failed" and (charge.terms.capture or _was_declined(charge)) else "released"


def amount_of(charge: Charge) -> int:
    return charge.amount_captured or charge.terms.amount


def is_undecided(dispute: Dispute) -> bool:
    return dispute.status not in _DECIDED


def is_inquiry(dispute: Dispute) -> bool:
    """The bank only asks, and takes no money."""
    return dispute.status.startswith("warning_")


def failed_refunds(paid: Iterable[Charge]) -> list[Refund]:
    """One that was called off before it left was never promised to anyone."""
    failed = (refund for charge in paid for refund in charge.refunds if refund.phase == "failed")
    return sorted((refund for refund in failed if refund.provider_key or refund.provider_refund_id), key=_BY_TIME)


def shares_only_a_card(one: Charge, other: Charge) -> bool:
    """The line is on their statement, but the order may be someone else's."""
    first, second = (each._replace(fingerprint=None) for each in _weighed(one, other))
    return not same_payer(first, second) and not (first.reference and first.reference == second.reference)


def _order(subject: Charge, charges: dict[str, Charge], grading: Grading) -> list[Charge]:
    if subject.phase != "succeeded":
        return []
    links = Links[str]()
    for group in (*grading.sure, *grading.adjoining):
        for extra in group.duplicates:
            links.link(group.keep.id, extra.id)
    for charge in filter(_was_given_up, charges.values()):
        if kept := _kept_for(charge, charges, grading):
            links.link(kept.id, charge.id)
    return [charge for charge in charges.values() if links.root(charge.id) == links.root(subject.id)]


def _was_given_up(charge: Charge) -> bool:
    """Whether someone refunded it as a duplicate. That is their word on it even if the refund then failed."""
    live = (refund for refund in charge.refunds if refund.phase != "failed" and charge.is_returned)
    failed = (refund for refund in failed_refunds([charge]) if refund.amount >= charge.amount_left)
    return not charge.dismissed and any(refund.reason == "duplicate" for refund in (*live, *failed))


def _kept_for(extra: Charge, charges: dict[str, Charge], grading: Grading) -> Charge | None:
    """The one that its refund names. A refund made elsewhere names none, so then the surest that was not given up."""

    def copies(names: Iterable[str]) -> Iterator[Charge]:
        known = (charges[name] for name in names if name in charges and name != extra.id)
        return (one for one in known if (one.amount_captured, one.currency) == (extra.amount_captured, extra.currency))

    if named := next(copies(name for refund in extra.refunds for name in refund.rests_on), None):
        return named
    groups = ([one.id for one in group.members] for group in (*grading.sure, *grading.adjoining, *grading.resembling))
    beside = copies(name for names in groups if extra.id in names for name in names)
    return min((one for one in beside if _is_theirs(extra, one)), key=_was_given_up, default=None)


def _lines(subject: Charge, charges: Sequence[Charge]) -> list[Charge]:
    theirs = [charge for charge in charges if _is_theirs(subject, charge) and state_of(charge) != "unsent"]
    by_card = [charge for charge in theirs if shares_only_a_card(subject, charge)]
    # As in the rules, a card that several payers use is a firm's or a test card.
    if len({payer_name(candidate_of("", charge)) for charge in (subject, *by_card)}) >= SHARED_FROM:
        crowd = {charge.id for charge in by_card if charge.terms.customer or charge.terms.provider_customer}
        return [charge for charge in theirs if charge.id not in crowd]
    return theirs


def _is_theirs(subject: Charge, charge: Charge) -> bool:
    """A reference may be shared with strangers, of whom a reply must say nothing."""
    one, other = (each._replace(made_by=None) for each in _weighed(subject, charge))
    doubts = against((one, other))
    if DIFFERENT_ADDRESSES in doubts:
        return same_payer(one._replace(fingerprint=None), other)
    is_claimed = charge.is_for_order(subject.terms) and subject.is_for_order(charge.terms)
    is_same_order = bool(one.reference) and one.reference == other.reference and is_claimed
    return same_payer(one, other) or (is_same_order and DIFFERENT_CUSTOMERS not in doubts)


def _weighed(*charges: Charge) -> list[Candidate]:
    return [candidate_of("", charge) for charge in charges]


def _was_declined(charge: Charge) -> bool:
    return bool(charge.failure and charge.failure.decline_code)


def _names_separate_orders(group: Group) -> bool:
    references = [member.reference for member in group.members]
    return None not in references and len(set(references)) == len(references)


def _not_made_good(paid: Sequence[Charge], left: int) -> int:
    """A later refund replaces a failed one, unless their references name different things."""
    failed = {refund.id for refund in failed_refunds(paid)}
    if len(paid) > 1 and left <= paid[0].amount_captured:  # the duplicate has gone back some other way
        failed -= {refund.id for refund in failed_refunds(paid) if refund.reason == "duplicate"}
    unpaid: dict[str | None, int] = {}
    for refund in sorted((refund for charge in paid for refund in charge.refunds), key=_BY_TIME):
        if refund.id in failed:
            unpaid[refund.reference] = max(unpaid.get(refund.reference, 0), refund.amount)
        elif refund.phase != "failed":
            rest = refund.amount
            for name in [name for name in unpaid if refund.reference in (None, name) or name is None]:
                unpaid[name], rest = max(unpaid[name] - rest, 0), max(rest - unpaid[name], 0)
    return sum(unpaid.values())


def _repayment(subject: Charge, order: Sequence[Charge], sure: list[Group], owed: int) -> Repayment | None:
    """From a charge that is already going back as the duplicate, or else one that the rules do not keep."""
    extras = {extra.id for group in sure for extra in group.duplicates}

    def preference(charge: Charge) -> tuple[bool, bool, bool, bool, datetime]:
        has_inquiry = any(map(is_undecided, charge.disputes))  # which a refund ends
        is_extra = charge.id in extras or _was_given_up(charge)
        return not charge.can_be_kept, is_extra, has_inquiry, charge.id == subject.id, charge.created_at

    for charge in sorted((charge for charge in order if charge.pays), key=preference, reverse=True):
        # As the refund itself will be judged: a doubtful charge that a person kept does not stand in for a sure twin.
        alike = {member.id for group in sure_groups_around(sure, charge.id) for member in group.members}
        twins = tuple(twin for twin in order if twin is not charge and (twin.id in alike or not alike))
        amount = min(owed, charge.amount_left)
        command = commands.RequestRefund(charge.id, "", amount, "duplicate", twins=twins)
        with suppress(Refusal):
            if decide(Payment("", 0, Charges([charge])), command).events:
                return Repayment(charge, amount)
    return None
