"""Grading a plan's items again as they are carried out. More may be known by then, or the rules may have changed."""

from collections.abc import Iterable, Sequence

from ledger.cleanups.rules import Cleanup
from ledger.domain.events.cleanups import CleanupItem
from ledger.domain.values import Failure
from projections.duplicates.alike import Candidate
from projections.duplicates.candidates import candidates_around
from projections.duplicates.links import Links
from projections.duplicates.rules import CONFIDENCES, Group, find_groups
from projections.engine.reader import Reader


async def regrade(reader: Reader, cleanup: Cleanup, items: Sequence[CleanupItem]) -> dict[str, Failure]:
    """Refuses rather than answer from reports that are behind."""
    named = {side.id for item in items for side in (item.duplicate, item.kept)}
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        charges = await candidates_around(snapshot, named, cleanup.plan.criteria.window_seconds)
    return no_longer_duplicates(charges, cleanup, items)


def no_longer_duplicates(
    charges: Iterable[Candidate], cleanup: Cleanup, items: Sequence[CleanupItem]
) -> dict[str, Failure]:
    """Why each such item is none now, by its duplicate's id."""
    criteria = cleanup.plan.criteria
    # What the plan has refunded already may be what links a later item to its kept charge.
    as_planned = (c._replace(left=c.amount) if c.id in cleanup.items else c for c in charges)
    groups = find_groups(as_planned, criteria.window_seconds)
    # One that was sure when it was planned has not been checked by a person, so it may not fall to `possible`.
    sure = _linked(groups, "likely" if set(criteria.confidence) != {"certain"} else "certain")
    any_grade = _linked(groups, "possible")
    latest = {charge.id: group for group in groups for charge in group.duplicates}
    failures = {}
    for item in items:
        links = any_grade if item.confidence == "possible" else sure
        if links.root(item.duplicate.id) != links.root(item.kept.id):
            group = latest.get(item.duplicate.id) or latest.get(item.kept.id)
            now = f"only {group.confidence} ({group.why})" if group and group.against else "not listed so"
            message = f"It was a {item.confidence} duplicate of {item.kept.id} when planned, and is now {now}."
            failures[item.duplicate.id] = Failure(code="no_longer_duplicate", message=message)
    return failures


def _linked(groups: Iterable[Group], least: str) -> Links[str]:
    """A plan that keeps the latest may rest a charge on the kept charge of a neighbouring group."""
    links = Links[str]()
    for group in groups:
        if CONFIDENCES.index(group.confidence) <= CONFIDENCES.index(least):
            for charge in group.duplicates:
                links.link(group.keep.id, charge.id)
    return links
