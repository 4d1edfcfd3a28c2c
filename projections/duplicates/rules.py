"""Which charges are duplicates, and how surely. Files and the live report both come through here."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil
from operator import attrgetter
from typing import Literal, NamedTuple

from ledger.domain import ids
from ledger.domain.references import PLACEHOLDERS, SHARED_FROM, is_shared
from projections.duplicates.alike import (
    ADDRESS,
    CARD,
    DEFAULT_WINDOW_SECONDS,
    DIFFERENT_AMOUNTS,
    DIFFERENT_DESCRIPTIONS,
    DIFFERENT_REFERENCES,
    IN_A_SERIES,
    KEPT_ELSEWHERE,
    MAKER,
    REFERENCE,
    TELLING,
    UNCLEAR,
    Candidate,
    against,
    differ,
    payer_name,
)
from projections.duplicates.clusters import (
    Charges,
    Run,
    SortKey,
    billing_periods,
    clusters,
    occasions,
    payer_runs,
    sets_of,
    split,
)

Confidence = Literal["certain", "likely", "possible"]
CONFIDENCES: tuple[Confidence, ...] = ("certain", "likely", "possible")
MAX_WINDOW_SECONDS = 366 * 86400

SAME_PAYER, SAME_REFERENCE = "same payer", "same reference"
_CERTAIN = (SAME_REFERENCE, "same amount")
_OTHER_AMOUNTS = (SAME_REFERENCE, DIFFERENT_AMOUNTS)
_LIKELY = (SAME_PAYER, "same amount", "close in time")
# Programs read these in the `reasons` of one payer's group, so they stand there as well as in `against`.
_ALSO_REASONS = (DIFFERENT_REFERENCES, DIFFERENT_DESCRIPTIONS, KEPT_ELSEWHERE)
_SERIES_FROM = 3
_MONEY = attrgetter("amount", "currency")
_RANK = attrgetter("rank")


class Group(NamedTuple):
    """`window_seconds` is a window under which these charges come together."""

    confidence: Confidence
    reasons: tuple[str, ...]
    keep: Candidate
    duplicates: Sequence[Candidate]
    window_seconds: int = 0
    against: tuple[str, ...] = ()

    @property
    def members(self) -> tuple[Candidate, ...]:
        return self.keep, *self.duplicates

    @property
    def why(self) -> str:
        """Such as "same reference, same amount; against: different invoices"."""
        in_favour = ", ".join(reason for reason in self.reasons if reason not in self.against)
        return f"{in_favour}; against: {', '.join(self.against)}" if self.against else in_favour

    @property
    def are_look_alikes(self) -> bool:
        return set(self.against) - {KEPT_ELSEWHERE} == {DIFFERENT_REFERENCES}

    @property
    def id(self) -> str:
        """It ends in the window, so that the id alone is enough to find the group again."""
        members = sorted([self.keep.id, *[charge.id for charge in self.duplicates]])
        return f"{ids.derive('dup', *members)}{self.window_seconds:x}"

    @property
    def currency(self) -> str:
        return self.duplicates[0].currency

    @property
    def excess(self) -> int:
        return sum([charge.left for charge in self.duplicates])

    @property
    def rank(self) -> tuple[datetime, str]:
        """Its place in time. No two groups share it, as a charge is a duplicate in at most one."""
        return self.duplicates[-1].created_at, self.duplicates[-1].id


@dataclass(frozen=True, slots=True)
class DuplicateFilter:
    start: datetime | None = None
    end: datetime | None = None
    window_seconds: int = DEFAULT_WINDOW_SECONDS
    confidence: Collection[Confidence] = CONFIDENCES
    look_alikes: bool = False  # of the `possible` groups take the look-alikes and no more, whatever `confidence` says

    def select(self, groups: Iterable[Group]) -> list[Group]:
        if self.look_alikes:
            graded = sorted((part for group in groups for part in self._parts(group)), key=_RANK, reverse=True)
        else:
            graded = [group for group in groups if group.confidence in self.confidence]
        if self.start is None and self.end is None:
            return graded
        return [group for group in graded if any(map(self._is_in_period, group.duplicates))]

    def _parts(self, group: Group) -> list[Group]:
        if group.confidence == "possible":
            return look_alikes_in(group, self.window_seconds)
        return [group] if group.confidence in self.confidence else []

    def _is_in_period(self, charge: Candidate) -> bool:
        return (self.start is None or charge.created_at >= self.start) and (
            self.end is None or charge.created_at < self.end
        )


class Findings(NamedTuple):
    groups: list[Group]  # newest first
    void_references: Counter[str]  # the values that were taken for no reference, and how many charges have each


BY_TIME_AND_ID: SortKey = attrgetter("created_at", "provider_id")


def window_in(group_id: str) -> int | None:
    """None if this is no group's id."""
    found = re.fullmatch(r"dup_[0-9a-f]{24}([0-9a-f]{1,7})", group_id)
    return int(found[1], 16) if found else None


def find_groups(charges: Iterable[Candidate], window_seconds: int, order: SortKey = BY_TIME_AND_ID) -> list[Group]:
    return weigh(list(charges), window_seconds, order).groups


def find_pending(charges: Iterable[Candidate], unpaid: Set[str]) -> list[Group]:
    """The orders that will have been paid twice if the `unpaid` ones among these charges go through."""
    by_reference = (group for group in find_groups(charges, 0) if SAME_REFERENCE in group.reasons)
    return [group for group in by_reference if any(charge.id in unpaid for charge in group.members)]


def alike_but_for_reference(charges: Iterable[Candidate], window_seconds: int) -> list[Charges]:
    """The sets that would be `likely` duplicates if they had no references, each in order of time."""
    by_id, window = {charge.id: charge for charge in charges}, timedelta(seconds=window_seconds)

    def runs(some: Charges) -> list[Charges]:
        return [run.charges for run in payer_runs(some, window, BY_TIME_AND_ID)]

    unnamed = [charge._replace(reference=None) for charge in by_id.values()]
    return [[by_id[charge.id] for charge in some] for run in runs(unnamed) for some in clusters(run, runs)]


def look_alikes_in(group: Group, window_seconds: int = DEFAULT_WINDOW_SECONDS) -> list[Group]:
    """The parts of a group against which only their references speak. Another purchase among them hides none."""
    only_references = (DIFFERENT_REFERENCES,)
    if DIFFERENT_REFERENCES not in group.against:
        return []
    if group.against == only_references:
        return [group]
    parts = []
    for some in alike_but_for_reference(group.members, window_seconds):
        if len(some) == len(group.members):
            parts.append(group)
        elif differ(some, REFERENCE):
            keep = _keeper(some)
            duplicates = [charge for charge in some if charge is not keep]
            parts.append(
                Group("possible", _LIKELY + only_references, keep, duplicates, window_seconds, only_references)
            )
    return parts


def weigh(charges: Charges, window_seconds: int, order: SortKey = BY_TIME_AND_ID) -> Findings:
    """Give it the charges whose money has gone back too. They are in no group, but still speak against others."""
    orders, void = _orders(charges)
    found = _Grading()
    for sharing in orders:
        found.by_reference(sorted(sharing, key=order))
    del orders

    compared = [charge for charge in charges if charge.id not in found.taken]
    if void:
        compared = [c._replace(reference=None) if c.reference in void and not c.made_by else c for c in compared]
    found.taken |= _duplicate_ids(found.doubted)
    found.by_payer(compared, window_seconds, order)

    groups = found.groups + found.doubted + found.other_amounts()
    if any(map(attrgetter("dismissed"), charges)):
        groups = [left for group in groups if (left := _without_dismissed(group))]
    return Findings(sorted(groups, key=_RANK, reverse=True), void)


def _orders(charges: Charges) -> tuple[list[Charges], Counter[str]]:
    """The charges of each reference that has several, and the values that name no order."""
    named = list(filter(REFERENCE, charges))
    void = Counter(c.reference or "" for c in named if c.reference in PLACEHOLDERS and not c.made_by)
    orders = []
    for sharing in sets_of(named, REFERENCE):
        reference = sharing[0].reference or ""
        if reference in void or (len(sharing) >= SHARED_FROM and is_shared(map(ADDRESS, sharing), map(CARD, sharing))):
            enforced = list(filter(MAKER, sharing))
            orders += sets_of(enforced, MAKER)
            if len(enforced) < len(sharing):
                void[reference] = len(sharing) - len(enforced)
        else:
            orders.append(sharing)
    return orders, void


@dataclass(slots=True)
class _Grading:
    """The groups so far. They are formed surest first, and no charge is a duplicate in two."""

    groups: list[Group] = field(default_factory=list)
    doubted: list[Group] = field(default_factory=list)  # one reference and amount, with something against
    unequal: list[Charges] = field(default_factory=list)  # for each order, a charge of each of its amounts
    taken: set[str] = field(default_factory=set)  # the duplicates
    kept: set[str] = field(default_factory=set)
    in_series: set[str] = field(default_factory=set)
    copies: dict[str, Sequence[Candidate]] | None = None  # of each charge that a `certain` group keeps

    def by_reference(self, sharing: Charges) -> None:
        times = occasions(sharing) if len(sharing) >= _SERIES_FROM else []
        occasion = {c.id: n for n, time in enumerate(times) for c in time} if len(times) >= _SERIES_FROM else None
        self.in_series.update(occasion or ())
        for period in billing_periods(sharing):
            by_amount = filter(_paying, split(period, _MONEY))
            firsts = [self._of_one_amount(made, occasion) for made in by_amount]
            if len(firsts) > 1:
                self.unequal.append(firsts := sorted(firsts, key=attrgetter("created_at")))
                self.kept.add(_keeper(firsts).id)

    def _of_one_amount(self, made: Charges, occasion: dict[str, int] | None) -> Candidate:
        """Returns the charge that stands for them all."""
        if len(same := _paying(made)) == 1:
            return same[0]
        if not occasion and not against(made):
            return self._add("certain", same, _keeper(same))
        enforced = sets_of(filter(MAKER, same), MAKER)
        for cluster in enforced:
            self._add("certain", cluster, _keeper(cluster))
        settled = {charge.id for cluster in enforced for charge in cluster}
        rest = [charge for charge in made if charge.id not in settled]
        for part in split(rest, lambda charge: occasion[charge.id]) if occasion else [rest]:
            for cluster in map(_paying, clusters(part)):
                if len(cluster) > 1:
                    self._add("certain", cluster, _keeper(cluster))
        left = [charge for charge in same if charge.id not in self.taken]
        keep = _keeper(left)
        if len(left) > 1:
            series = (IN_A_SERIES,) if occasion and occasion[left[0].id] != occasion[left[-1].id] else ()
            doubts = against(left) + series or (UNCLEAR,)
            self.doubted.append(Group("possible", _CERTAIN, keep, [c for c in left if c is not keep], 0, doubts))
            self.kept.add(keep.id)
        return keep

    def by_payer(self, charges: Charges, window_seconds: int, order: SortKey) -> None:
        window = timedelta(seconds=window_seconds)

        for run, sure in _paying_runs(charges, window, order):
            left = self._likely(run, sure, window_seconds)
            # A card that three payers use for separate things is a firm's or a test card. It makes them no one payer.
            is_crowd = (
                len(left) >= SHARED_FROM and any(map(CARD, left)) and len(set(map(payer_name, left))) >= SHARED_FROM
            )
            for own in payer_runs(left, window, order, by_card=False) if is_crowd else [Run(left)]:
                self._possible(run, own.charges, window_seconds)

    def _likely(self, run: Run, sure: list[Charges], window_seconds: int) -> Charges:
        """Returns the rest of the run, with the charges that these groups keep."""
        kept, taken, in_series = self.kept, self.taken, self.in_series
        gone: set[str] = set()
        for cluster in sure:
            # One that is in doubt under its reference cannot be a duplicate here too, so it stands for the purchase.
            keep = _keeper([c for c in cluster if c.id in taken or c.id in in_series] or cluster)
            members = [c for c in cluster if c is keep or not (c.id in kept or c.id in taken or c.id in in_series)]
            if keep.id in kept and len(members) > 1:
                members = self._agreeing_with_copies(keep, members)
            if len(members) > 1:
                self._add("likely", members, keep, _found_under(run, members, window_seconds))
                gone.update(charge.id for charge in members if charge is not keep)
        return [charge for charge in run.charges if charge.id not in gone] if gone else run.charges

    def _agreeing_with_copies(self, keep: Candidate, members: Charges) -> Charges:
        """What any charge of an order says is true of the order, though the kept one may not say it."""
        if self.copies is None:
            self.copies = {group.keep.id: group.duplicates for group in self.groups if group.confidence == "certain"}
        for fact in TELLING.values():
            if known := next(filter(None, map(fact, self.copies.get(keep.id, ()))), None):
                members = [charge for charge in members if charge is keep or fact(charge) in (None, "", known)]
        return members

    def _possible(self, run: Run, left: Charges, window_seconds: int) -> None:
        if len(left) < 2 or (left[0].reference and all(charge.reference == left[0].reference for charge in left)):
            return  # what one reference's charges are to each other has been decided
        keep, kept, taken = _keeper(left), self.kept, self.taken
        if duplicates := [charge for charge in left if charge is not keep and charge.id not in taken]:
            members = left if len(duplicates) + 1 == len(left) else sorted([keep, *duplicates], key=BY_TIME_AND_ID)
            elsewhere = (KEPT_ELSEWHERE,) if kept and any(charge.id in kept for charge in duplicates) else ()
            doubts = against(members) + elsewhere or against(left) or (UNCLEAR,)
            reasons = (*_LIKELY, *(doubt for doubt in doubts if doubt in _ALSO_REASONS))
            window = _found_under(run, members, window_seconds)
            self.groups.append(Group("possible", reasons, keep, duplicates, window, doubts))

    def other_amounts(self) -> list[Group]:
        taken = self.taken | _duplicate_ids(self.groups) if self.unequal else set()
        groups = []
        for firsts in self.unequal:
            keep = _keeper(firsts)
            for rest in split([c for c in firsts if c is not keep and c.id not in taken], attrgetter("currency")):
                doubts = (DIFFERENT_AMOUNTS, *against(sorted([keep, *rest], key=BY_TIME_AND_ID)))
                groups.append(Group("possible", _OTHER_AMOUNTS, keep, rest, 0, doubts))
        return groups

    def _add(self, confidence: Confidence, cluster: Charges, keep: Candidate, window: int = 0) -> Candidate:
        duplicates = [charge for charge in cluster if charge is not keep]
        reasons = _CERTAIN if confidence == "certain" else _LIKELY
        self.groups.append(Group(confidence, reasons, keep, duplicates, window))
        self.taken.update([charge.id for charge in duplicates])
        self.kept.add(keep.id)
        return keep


def _paying_runs(charges: Charges, window: timedelta, order: SortKey) -> Iterator[tuple[Run, list[Charges]]]:
    """Each payer's run of the charges that still pay, with those parts of it against which nothing speaks."""

    def regroup(part: Charges) -> list[Charges]:
        return [run.charges for run in payer_runs(part, window, order)]

    for made in payer_runs(charges, window, order):
        paying = _paying(made.charges)
        if len(paying) == len(made.charges):
            yield made, clusters(paying, regroup)
        elif not against(made.charges):
            yield from ((run, clusters(run.charges, regroup)) for run in payer_runs(paying, window, order))
        else:
            # A charge that could be either of two purchases may be all that pays for the one that was refunded.
            purchase = {c.id: n for n, cluster in enumerate(clusters(made.charges, regroup)) for c in cluster}
            for run in payer_runs(paying, window, order):
                parts = sets_of(run.charges, lambda charge: purchase.get(charge.id, charge.id))  # noqa: B023
                sure = [some for part in parts for whole in regroup(part) for some in clusters(whole, regroup)]
                yield run._replace(joined=True), sure


def _paying(charges: Charges) -> Charges:
    return [charge for charge in charges if charge.left > 0]


def _keeper(charges: Charges) -> Candidate:
    """The one that a ledger made, as the shop holds its id. With none or several of those, the earliest."""
    made = list(filter(MAKER, charges))
    return made[0] if len(made) == 1 else charges[0]


def _duplicate_ids(groups: Iterable[Group]) -> set[str]:
    return {charge.id for group in groups for charge in group.duplicates}


def _found_under(run: Run, members: Charges, window_seconds: int) -> int:
    """Part of a run may depend on any other part, so only the window in use is sure to give it again."""
    return window_seconds if run.joined or len(members) < len(run.charges) else _narrowest_window(run.charges)


def _narrowest_window(run: list[Candidate]) -> int:
    """Dismissed charges still bridge a gap, but those at the end are needed for nothing."""
    end = len(run)
    while end > 2 and run[end - 1].dismissed:
        end -= 1
    return ceil(max([b.created_at - a.created_at for a, b in pairwise(run[:end])]).total_seconds())


def _without_dismissed(group: Group) -> Group | None:
    duplicates = group.duplicates
    if not any(charge.dismissed for charge in duplicates):
        return group
    # Each member stands for itself, and for the group in which it was dismissed.
    present = Counter(name for charge in group.members for name in (charge.id, charge.dismissed_beside))

    def holds(charge: Candidate) -> bool:
        beside = charge.dismissed_beside
        return charge.dismissed and (beside is None or group.confidence == "possible" or present[beside] > 1)

    duplicates = [charge for charge in duplicates if not holds(charge)]
    return group._replace(duplicates=duplicates) if duplicates else None
