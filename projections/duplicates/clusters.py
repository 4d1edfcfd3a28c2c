"""Dividing charges into sets that are one purchase, in near linear time however many one payer or order has."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from projections.duplicates.alike import (
    ADDRESS,
    ADOPTED,
    ANOTHER_SHOPS,
    CARD,
    CUSTOMER_IDS,
    FAR_APART,
    FURTHEST_APART,
    INVOICE,
    PERSON,
    TELLING,
    Candidate,
    Fact,
    against,
    differ,
)
from projections.duplicates.links import Links

# What makes one charge earlier than another. Charges that tie keep the order in which they were given.
SortKey = Callable[[Candidate], Any]
Key = Callable[[Candidate], Hashable]
Charges = list[Candidate]

# A daily job does not start at the same second each day.
_ONE_OCCASION = timedelta(hours=20)
_RENEWED_AFTER = timedelta(days=1)


class Run(NamedTuple):
    """One payer's charges of one amount, each close to another. `joined` if it took more than one name to link them."""

    charges: Charges
    joined: bool = False


def sets_of(charges: Iterable[Candidate], key: Key) -> list[Charges]:
    """Those of two or more. Most charges are alone, and cost no list."""
    firsts: dict[Hashable, Candidate] = {}
    sets: dict[Hashable, Charges] = {}
    for charge in charges:
        if (first := firsts.setdefault(shared := key(charge), charge)) is not charge:
            sets.setdefault(shared, [first]).append(charge)
    return list(sets.values())


def split(charges: Iterable[Candidate], key: Key) -> list[Charges]:
    parts: dict[Hashable, Charges] = {}
    for charge in charges:
        parts.setdefault(key(charge), []).append(charge)
    return list(parts.values())


def clusters(charges: Charges, regroup: Callable[[Charges], Iterable[Charges]] | None = None) -> list[Charges]:
    """The sets of two or more within which nothing speaks against. `regroup` checks that a part still holds together.

    A charge that lacks the very fact on which two others differ could be either's, and joins neither.
    """
    if len(charges) < 2:
        return []
    if not (doubts := against(charges)):
        return [charges]
    parts = _parts(charges, doubts) if len(charges) > 2 else []
    wholes = (whole for part in parts if len(part) > 1 for whole in (regroup(part) if regroup else [part]))
    return [cluster for whole in wholes for cluster in clusters(whole, regroup)]


def _parts(charges: Charges, doubts: Sequence[str]) -> list[Charges]:
    """Each part is rid of one doubt for good, which bounds how often a charge is weighed."""
    if FAR_APART in doubts and len(parts := list(_chains(charges, FURTHEST_APART, 1))) > 1:
        return parts
    if telling := TELLING.get(doubts[0]):
        return sets_of(charges, telling)
    if FAR_APART in doubts:
        return occasions(charges)
    for name in (ADDRESS, CARD, *CUSTOMER_IDS):
        if (parts := sets_of(filter(name, charges), name)) and len(parts[0]) < len(charges):
            placed = {charge.id for part in parts for charge in part}
            return [*parts, [charge for charge in charges if charge.id not in placed]]
    return split(charges, ADOPTED) if ANOTHER_SHOPS in doubts else []


def occasions(charges: Charges) -> list[Charges]:
    """Each begins over 20 hours after the one before began."""
    found = [[charges[0]]]
    for charge in charges[1:]:
        if charge.created_at - found[-1][0].created_at > _ONE_OCCASION:
            found.append([])
        found[-1].append(charge)
    return found


def billing_periods(charges: Charges) -> list[Charges]:
    """One reference's charges, parted where a new invoice comes over a day after the last. Those are renewals."""
    if charges[-1].created_at - charges[0].created_at <= _RENEWED_AFTER or not differ(charges, INVOICE):
        return [charges]
    invoiced = [place for place, charge in enumerate(charges) if charge.invoice]
    # A charge with no invoice goes with the nearer of those around it.
    starts = {
        max(range(one + 1, other + 1), key=lambda place: charges[place].created_at - charges[place - 1].created_at)
        for one, other in pairwise(invoiced)
        if charges[one].invoice != charges[other].invoice
        and charges[other].created_at - charges[one].created_at > _RENEWED_AFTER
    }
    periods: dict[int, Charges] = {}
    first_seen: dict[str, int] = {}
    period = 0
    for place, charge in enumerate(charges):
        period += place in starts
        own = first_seen.setdefault(charge.invoice, period) if charge.invoice else period
        periods.setdefault(own, []).append(charge)
    return list(periods.values())


def payer_runs(charges: Charges, window: timedelta, order: SortKey, by_card: bool = True) -> list[Run]:
    """Without `by_card`, a card links only the charges that name no customer or address."""

    def runs(some: Iterable[Candidate], name: str) -> list[Charges]:
        alike = sets_of(some, attrgetter(name, "amount", "currency"))
        return [run for same in alike for run in _chains(sorted(same, key=order), window, 2)]

    by_customer = runs(filter(PERSON, charges), "person")
    on_cards = charges if by_card else [charge for charge in charges if not (charge.person or charge.payer)]
    others = runs(_across_customers(charges, ADDRESS), "payer") + runs(_across_customers(on_cards, CARD), "fingerprint")
    return _joined(by_customer + others, charges, order) if others else list(map(Run, by_customer))


def _across_customers(charges: Charges, name: Fact) -> Charges:
    """Those whose address or card is not just one customer's. It links no others that the customer does not."""
    named = list(filter(name, charges))
    owners = dict(zip(map(name, named), map(PERSON, named), strict=True))
    if len(owners) == len(named):
        return []
    pairs = zip(map(name, named), map(PERSON, named), strict=True)
    spread = {value for value, person in pairs if person is None or owners[value] != person}
    return [charge for charge in named if name(charge) in spread] if spread else []


def _joined(runs: list[Charges], charges: Charges, order: SortKey) -> list[Run]:
    """Runs that have a charge in common become one."""
    links = Links[int]()
    run_of: dict[str, int] = {}
    for number, run in enumerate(runs):
        for other in {run_of.setdefault(charge.id, number) for charge in run}:
            links.link(other, number)
    roots = [links.root(number) for number in range(len(runs))]
    longest: dict[int, int] = {}
    for root, run in zip(roots, runs, strict=True):
        longest[root] = max(longest.get(root, 0), len(run))
    whole = split((charge for charge in charges if charge.id in run_of), lambda charge: roots[run_of[charge.id]])
    return [Run(sorted(run, key=order), len(run) > longest[roots[run_of[run[0].id]]]) for run in whole]


def _chains(charges: Charges, gap: timedelta, fewest: int) -> Iterator[Charges]:
    """Each charge of a chain is within `gap` of the one before."""
    start = 0
    for end in range(1, len(charges) + 1):
        if end == len(charges) or charges[end].created_at - charges[end - 1].created_at > gap:
            if end - start >= fewest:
                yield charges[start:end]
            start = end
