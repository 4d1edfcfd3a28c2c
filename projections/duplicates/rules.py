"""Which charges are duplicates, and how surely. Files and the live report both come through here."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain import ids

Confidence = Literal["certain", "likely", "possible"]
DEFAULT_WINDOW_SECONDS = 600


class Candidate(NamedTuple):
    """A captured charge. `left` is what has not gone back and is not about to."""

    created_at: datetime
    id: str
    amount: int
    currency: str
    left: int
    reference: str | None
    description: str | None
    customer: str | None
    provider_customer: str | None
    payer: str | None
    fingerprint: str | None
    dismissed: bool = False


class Group(NamedTuple):
    confidence: Confidence
    reasons: tuple[str, ...]
    keep: Candidate
    duplicates: Sequence[Candidate]

    @property
    def id(self) -> str:
        return ids.derive("dup", *sorted(charge.id for charge in (self.keep, *self.duplicates)))

    @property
    def excess(self) -> int:
        return sum(charge.left for charge in self.duplicates)


def find_groups(charges: Iterable[Candidate], links: Iterable[tuple[str, str]], window_seconds: float) -> list[Group]:
    """`links` pairs our customer ids with the provider's, from every charge that has named both."""
    standing = sorted(charge for charge in charges if charge.left > 0)
    groups = [
        Group("certain", ("same reference", "same amount"), first, rest)
        for first, *rest in _alike(standing, lambda c: c.reference and (c.reference, c.amount, c.currency))
    ]
    standing = _without_duplicates(standing, groups)
    kept = {group.keep.id for group in groups}
    person = _people(links)

    def same_payer(charge: Candidate) -> Hashable:
        payer = _payer(charge, person)
        return payer and (payer, charge.amount, charge.currency)

    by_payer = [_grade(run, kept) for same in _alike(standing, same_payer) for run in _runs(same, window_seconds)]
    by_reference = [
        Group("possible", ("same reference", "different amounts"), first, rest)
        for first, *rest in _alike(
            _without_duplicates(standing, by_payer), lambda c: c.reference and (c.reference, c.currency)
        )
    ]
    undismissed = (
        group._replace(duplicates=[charge for charge in group.duplicates if not charge.dismissed])
        for group in groups + by_payer + by_reference
    )
    return [group for group in undismissed if group.duplicates]


def _alike(charges: Iterable[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    by_key: dict[Hashable, list[Candidate]] = defaultdict(list)
    for charge in charges:
        if shared := key(charge):
            by_key[shared].append(charge)
    return [same for same in by_key.values() if len(same) > 1]


def _without_duplicates(charges: list[Candidate], groups: list[Group]) -> list[Candidate]:
    duplicates = {charge.id for group in groups for charge in group.duplicates}
    return [charge for charge in charges if charge.id not in duplicates]


def _runs(charges: list[Candidate], window_seconds: float) -> Iterator[list[Candidate]]:
    start = 0
    for end in range(1, len(charges) + 1):
        if (
            end == len(charges)
            or (charges[end].created_at - charges[end - 1].created_at).total_seconds() > window_seconds
        ):
            if end - start > 1:
                yield charges[start:end]
            start = end


def _grade(run: list[Candidate], kept: set[str]) -> Group:
    doubts = {
        "different references": len({c.reference for c in run if c.reference}) > 1,
        "different descriptions": len({c.description for c in run if c.description}) > 1,
        "one is kept by another group": any(charge.id in kept for charge in run[1:]),
    }
    found = tuple(doubt for doubt, holds in doubts.items() if holds)
    return Group(
        "possible" if found else "likely",
        ("same payer", "same amount", "close in time", *found),
        run[0],
        run[1:],
    )


def _people(links: Iterable[tuple[str, str]]) -> Callable[[Hashable], Hashable]:
    parents: dict[Hashable, Hashable] = {}

    def person(name: Hashable) -> Hashable:
        while (parent := parents.get(name, name)) != name:
            parents[name] = parents.get(parent, parent)
            name = parents[name]
        return name

    for ours, theirs in links:
        parents[person(("provider", theirs))] = person(("ours", ours))
    return person


def _payer(charge: Candidate, person: Callable[[Hashable], Hashable]) -> Hashable:
    if charge.customer:
        return person(("ours", charge.customer))
    if charge.provider_customer:
        return person(("provider", charge.provider_customer))
    if charge.payer:
        return "email", charge.payer
    return charge.fingerprint and ("card", charge.fingerprint)
