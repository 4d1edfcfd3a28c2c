"""Which charges are duplicates, and how surely. Files and the live report both come through here."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from ledger.domain import ids

Confidence = Literal["certain", "likely", "possible"]
CONFIDENCES: tuple[Confidence, ...] = ("certain", "likely", "possible")
DEFAULT_WINDOW_SECONDS = 600
MAX_WINDOW_SECONDS = 366 * 86400

SAME_PAYER = "same payer"
_CERTAIN = ("same reference", "same amount")
_OTHER_AMOUNTS = ("same reference", "different amounts")
_LIKELY = (SAME_PAYER, "same amount", "close in time")


class Candidate(NamedTuple):
    """A captured charge. `left` is what has not gone back and is not about to; `person` is who paid."""

    id: str
    provider_id: str
    created_at: datetime
    amount: int
    currency: str
    left: int
    person: str | None
    reference: str | None = None
    description: str | None = None
    customer: str | None = None
    provider_customer: str | None = None
    payer: str | None = None  # an email address's token or, in a file, the address
    stream: str = ""
    dismissed: bool = False


class Group(NamedTuple):
    """`window_seconds` is the narrowest window under which these charges come together."""

    confidence: Confidence
    reasons: tuple[str, ...]
    keep: Candidate
    duplicates: Sequence[Candidate]
    window_seconds: int = 0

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

    def select(self, groups: Iterable[Group]) -> list[Group]:
        graded = [group for group in groups if group.confidence in self.confidence]
        if self.start is None and self.end is None:
            return graded
        return [group for group in graded if any(map(self._is_in_period, group.duplicates))]

    def _is_in_period(self, charge: Candidate) -> bool:
        return (self.start is None or charge.created_at >= self.start) and (
            self.end is None or charge.created_at < self.end
        )


# What makes one charge earlier than another. Charges that tie keep the order in which they were given.
Order = Callable[[Candidate], Any]
BY_TIME_AND_ID: Order = attrgetter("created_at", "provider_id")


def window_in(group_id: str) -> int | None:
    """None if this is no group's id."""
    found = re.fullmatch(r"dup_[0-9a-f]{24}([0-9a-f]{1,7})", group_id)
    return int(found[1], 16) if found else None


def find_groups(charges: Iterable[Candidate], window_seconds: int, order: Order = BY_TIME_AND_ID) -> list[Group]:
    """Newest first."""
    standing = [charge for charge in charges if charge.left > 0]
    certain: list[Group] = []
    unequal: list[list[Candidate]] = []
    for sharing in _alike((charge for charge in standing if charge.reference), attrgetter("reference"), order):
        by_amount = _split(sharing, attrgetter("amount", "currency"))
        certain += [Group("certain", _CERTAIN, same[0], same[1:]) for same in by_amount if len(same) > 1]
        if len(by_amount) > 1:
            unequal.append([same[0] for same in by_amount])

    taken = _duplicate_ids(certain)
    kept = {group.keep.id for group in certain} | {firsts[0].id for firsts in unequal}
    compared = (charge for charge in standing if charge.person and charge.id not in taken)
    by_payer = [
        _grade(run, kept)
        for same in _alike(compared, attrgetter("person", "amount", "currency"), order)
        for run in _runs(same, timedelta(seconds=window_seconds))
    ]

    taken = _duplicate_ids(by_payer) if unequal else set()
    other_amounts = [
        Group("possible", _OTHER_AMOUNTS, first, same_currency)
        for first, *rest in unequal
        for same_currency in _split([charge for charge in rest if charge.id not in taken], attrgetter("currency"))
    ]
    groups = certain + by_payer + other_amounts
    if any(charge.dismissed for charge in standing):
        groups = [left for group in groups if (left := _without_dismissed(group))]
    return sorted(groups, key=attrgetter("rank"), reverse=True)


def _alike(charges: Iterable[Candidate], key: Callable[[Candidate], Hashable], order: Order) -> list[list[Candidate]]:
    """The sets of two or more, each in order. Most charges are alone, and cost neither a list nor a sort."""
    firsts: dict[Hashable, Candidate] = {}
    sets: dict[Hashable, list[Candidate]] = {}
    for charge in charges:
        if (first := firsts.setdefault(shared := key(charge), charge)) is not charge:
            sets.setdefault(shared, [first]).append(charge)
    return [sorted(same, key=order) for same in sets.values()]


def _split(charges: Iterable[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    parts: dict[Hashable, list[Candidate]] = {}
    for charge in charges:
        parts.setdefault(key(charge), []).append(charge)
    return list(parts.values())


def _duplicate_ids(groups: Iterable[Group]) -> set[str]:
    return {charge.id for group in groups for charge in group.duplicates}


def _runs(charges: list[Candidate], window: timedelta) -> Iterator[list[Candidate]]:
    start = 0
    for end in range(1, len(charges) + 1):
        if end == len(charges) or charges[end].created_at - charges[end - 1].created_at > window:
            if end - start > 1:
                yield charges[start:end]
            start = end


def _grade(run: list[Candidate], kept: set[str]) -> Group:
    doubts = []
    if len({charge.reference for charge in run if charge.reference}) > 1:
        doubts.append("different references")
    if len({charge.description for charge in run if charge.description}) > 1:
        doubts.append("different descriptions")
    if any(charge.id in kept for charge in run[1:]):
        doubts.append("one is kept by another group")
    return Group("possible" if doubts else "likely", (*_LIKELY, *doubts), run[0], run[1:], _narrowest_window(run))


def _narrowest_window(run: list[Candidate]) -> int:
    """Dismissed charges still bridge a gap, but those at the end are needed for nothing."""
    end = len(run)
    while end > 2 and run[end - 1].dismissed:
        end -= 1
    return ceil(max([b.created_at - a.created_at for a, b in pairwise(run[:end])]).total_seconds())


def _without_dismissed(group: Group) -> Group | None:
    duplicates = [charge for charge in group.duplicates if not charge.dismissed]
    return group._replace(duplicates=duplicates) if duplicates else None
