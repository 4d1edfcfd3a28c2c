"""The charges that one charge duplicates, counting those whose money has gone back."""

from collections.abc import Iterable

from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, Candidate
from projections.duplicates.candidates import candidates_around
from projections.duplicates.rules import BY_TIME_AND_ID, find_groups
from projections.reader import Reader


async def find_twins(reader: Reader, charge_id: str) -> dict[str, str]:
    """Refuses rather than answer from reports that are behind, which would miss a twin."""
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        return twins_among(await candidates_around(snapshot, [charge_id], DEFAULT_WINDOW_SECONDS), charge_id)


def twins_among(charges: Iterable[Candidate], charge_id: str) -> dict[str, str]:
    """The streams of the others in its `certain` and `likely` groups, by their ids, oldest first."""
    as_if_unreturned = (charge._replace(left=charge.amount) for charge in charges)
    twins: list[Candidate] = []
    for group in find_groups(as_if_unreturned, DEFAULT_WINDOW_SECONDS):
        members = group.members
        if group.confidence != "possible" and any(member.id == charge_id for member in members):
            twins += (member for member in members if member.id != charge_id)
    return {twin.id: twin.stream for twin in sorted(twins, key=BY_TIME_AND_ID)}
