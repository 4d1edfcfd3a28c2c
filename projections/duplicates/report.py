"""The live report of duplicates."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import any_, select

from ledger.service.views import ChargeView, View, charge_view
from ledger.store.postgres import NAMES, as_json
from ledger.store.tables import payers
from projections.charges.listing import decode_cursor, encode_cursor
from projections.duplicates.candidates import all_candidates, candidates_around, last_change
from projections.duplicates.rules import (
    DEFAULT_WINDOW_SECONDS,
    Candidate,
    Confidence,
    DuplicateFilter,
    Group,
    find_groups,
)
from projections.duplicates.summary import DuplicateTotal, totals_of
from projections.reader import Page, Snapshot

_WINDOWS_REMEMBERED = 2

# By window: the last event that could change the groups, and the groups. Few events can, so this is nearly always good.
_remembered: dict[int, tuple[bytes | None, list[Group]]] = {}


class GroupView(View):
    id: str
    confidence: Confidence
    reasons: list[str]
    currency: str
    excess: int
    keep: ChargeView
    duplicates: list[ChargeView]


class DuplicatesPage(Page[GroupView]):
    totals: list[DuplicateTotal]


async def live_groups(snapshot: Snapshot, wanted: DuplicateFilter) -> list[Group]:
    """Newest first."""
    window = wanted.window_seconds
    change = await last_change(snapshot, window)
    known = _remembered.get(window)
    if known is None or known[0] != change:
        # In a thread, so that a large incident does not stall the requests that this process is answering.
        known = change, await asyncio.to_thread(find_groups, await all_candidates(snapshot, window), window)
    _remembered.pop(window, None)
    _remembered[window] = known
    if len(_remembered) > _WINDOWS_REMEMBERED:
        del _remembered[next(iter(_remembered))]
    return wanted.select(known[1])


async def groups_of_charge(
    snapshot: Snapshot, charge_id: str, window_seconds: int = DEFAULT_WINDOW_SECONDS
) -> list[Group]:
    """Those that keep the charge or list it as a duplicate."""
    groups = find_groups(await candidates_around(snapshot, charge_id, window_seconds), window_seconds)
    return [group for group in groups if any(charge.id == charge_id for charge in (group.keep, *group.duplicates))]


async def list_duplicates(
    snapshot: Snapshot, wanted: DuplicateFilter, limit: int | None, cursor: str | None = None
) -> DuplicatesPage:
    groups = rest = await live_groups(snapshot, wanted)
    if cursor:
        after = decode_cursor(cursor)
        rest = [group for group in groups if group.rank < after]
    page = rest[:limit]
    return DuplicatesPage(
        data=await group_views(snapshot, page),
        totals=totals_of(groups),
        next_cursor=encode_cursor(*page[-1].rank) if len(rest) > len(page) else None,
        position=snapshot.position,
        stale=snapshot.stale,
    )


async def group_views(snapshot: Snapshot, groups: Sequence[Group]) -> list[GroupView]:
    payments = await snapshot.payments(charge.stream for group in groups for charge in (group.keep, *group.duplicates))

    def view(charge: Candidate) -> ChargeView:
        return charge_view(payments[charge.stream], payments[charge.stream].charge(charge.id))

    return [
        GroupView(
            id=group.id,
            confidence=group.confidence,
            reasons=list(group.reasons),
            currency=group.currency,
            excess=group.excess,
            keep=view(group.keep),
            duplicates=[view(charge) for charge in group.duplicates],
        )
        for group in groups
    ]


async def emails_of(snapshot: Snapshot, groups: Sequence[Group]) -> dict[str, str | None]:
    """The duplicates' addresses, by `payer`. They are read each time, as they can be erased."""
    tokens = list({charge.payer for group in groups for charge in group.duplicates if charge.payer})
    query = select(payers.c.token, payers.c.email).where(payers.c.token == any_(NAMES))
    return {row.token: row.email for row in await snapshot.rows(query, {"names": as_json(tokens)})}
