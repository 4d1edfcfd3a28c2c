"""The charges that one charge duplicates, counting those whose money has gone back."""

from collections.abc import Iterable

from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, Candidate
from projections.duplicates.candidates import candidates_around
from projections.duplicates.rules import BY_TIME_AND_ID, Group, find_groups
from projections.engine.reader import Reader


async def find_twins(reader: Reader, charge_id: str) -> dict[str, str]:
    """Refuses rather than answer from reports that are behind, which would miss a twin."""
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        return twins_among(await candidates_around(snapshot, [charge_id], DEFAULT_WINDOW_SECONDS), charge_id)


def twins_among(charges: Iterable[Candidate], charge_id: str) -> dict[str, str]:
    """The streams of the other charges for its purchase, by their ids, oldest first."""
    groups = sure_groups_around(groups_before_returns(charges), charge_id)
    twins = (member for group in groups for member in group.members if member.id != charge_id)
    return {twin.id: twin.stream for twin in sorted(twins, key=BY_TIME_AND_ID)}


def groups_before_returns(charges: Iterable[Candidate]) -> list[Group]:
    return find_groups((charge._replace(left=charge.amount) for charge in charges), DEFAULT_WINDOW_SECONDS)


def sure_groups_around(groups: Iterable[Group], charge_id: str) -> list[Group]:
    """Its `certain` and `likely` groups, with those of their members: one charge may be kept by a group of each."""
    rest = [group for group in groups if group.confidence != "possible"]
    found: list[Group] = []
    reached = {charge_id}
    while touching := [group for group in rest if any(member.id in reached for member in group.members)]:
        found += touching
        reached.update(member.id for group in touching for member in group.members)
        rest = [group for group in rest if group not in touching]
    return found
