"""Which charge of each group of duplicates stays, and which go."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from ledger.cleanups.rules import KEPT, obstacle
from ledger.domain.events.cleanups import Confidence, Keep, LeftOut
from ledger.domain.payment import Charge
from ledger.domain.values import Failure
from projections.duplicates.alike import Candidate
from projections.duplicates.rules import BY_TIME_AND_ID, CONFIDENCES, Group

_EXCLUDED = Failure(code="excluded", message="The plan was asked to leave it alone.")
_NAMED = Failure(code="named_to_keep", message="The plan was asked to keep it, and another of its group too.")


class Pair(NamedTuple):
    duplicate: Candidate
    kept: Candidate
    confidence: Confidence
    against: tuple[str, ...]


def choose(
    groups: Sequence[Group], charges: Mapping[str, Charge], keep: Keep, keep_ids: Set[str], exclude: Set[str]
) -> tuple[list[Pair], list[LeftOut]]:
    """No charge is both kept and refunded, however the groups overlap. `charges` has every member, by id."""
    pairs: dict[str, Pair] = {}
    resting_on: dict[str, list[str]] = {}  # the duplicates of each charge that this plan keeps
    left_out: dict[str, LeftOut] = {}
    for group in sorted(groups, key=_surest_first):
        # The report compares each group's kept charge with later groups. Ours may be another.
        stand_ins = (pairs[m.id].kept if m.id in pairs else m for m in sorted(group.members, key=BY_TIME_AND_ID))
        members = list({member.id: member for member in stand_ins}.values())
        named = [member for member in members if not keep_ids.isdisjoint(charges[member.id].known_ids())]
        if group.confidence == "possible":
            held = [member for member in members if group.are_look_alikes and charges[member.id].kept]
        else:
            held = [member for member in members if member.id in resting_on or charges[member.id].kept]
        made_here = [member for member in members if member.made_by]
        # One that may not be refunded is kept, or it would shield the rest.
        spared = [member for member in members if member.dismissed and not member.dismissed_beside]
        kept = (named or held or spared or (made_here if len(made_here) == 1 else members))[
            0 if keep == "earliest" else -1
        ]
        is_excluded = bool(exclude) and group.id in exclude
        for member in (member for member in members if member is not kept):
            charge, copies = charges[member.id], resting_on.get(member.id, [])
            # A look-alike goes together with its own sure duplicates, and they all rest on the one that stays.
            may_go = not copies or (group.are_look_alikes and all(pairs[c].confidence != "possible" for c in copies))
            if is_excluded or not exclude.isdisjoint(charge.known_ids()):
                reason: Failure | None = _EXCLUDED
            elif not keep_ids.isdisjoint(charge.known_ids()):
                reason = _NAMED
            else:
                reason = obstacle(charge, charges[kept.id], group.confidence) if may_go and not charge.kept else KEPT
            if reason:
                left_out[member.id] = LeftOut(charge=member.id, reference=member.reference, reason=reason)
                continue
            for duplicate in (member, *(pairs[copy].duplicate for copy in resting_on.pop(member.id, []))):
                pairs[duplicate.id] = Pair(duplicate, kept, group.confidence, group.against)
                resting_on.setdefault(kept.id, []).append(duplicate.id)
    oldest_first = sorted(pairs.values(), key=lambda pair: (pair.duplicate.created_at, pair.duplicate.id))
    return oldest_first, [left for left in left_out.values() if left.charge not in pairs]


def _surest_first(group: Group) -> tuple[int, bool]:
    """The order in which the report forms them."""
    amounts = {(member.amount, member.currency) for member in (group.keep, *group.duplicates)}
    return CONFIDENCES.index(group.confidence), len(amounts) > 1
