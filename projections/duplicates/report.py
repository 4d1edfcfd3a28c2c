"""The live report of duplicates."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from pydantic import Field
from sqlalchemy import select

from ledger.domain.refusals import Code, Refusal
from ledger.payments.views import ChargeView, charge_view
from ledger.service.views import View
from ledger.store.payers import addresses_of
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, Candidate, candidate_of
from projections.duplicates.candidates import all_candidates, last_change
from projections.duplicates.pending import contested_orders, may_yet_pay
from projections.duplicates.rules import (
    MAX_WINDOW_SECONDS,
    Confidence,
    DuplicateFilter,
    Findings,
    Group,
    find_pending,
    weigh,
    window_in,
)
from projections.duplicates.summary import DuplicateTotal, totals_of, void_cautions
from projections.engine.paging import cut_page, decode_cursor
from projections.engine.reader import Page, Snapshot

_WINDOWS_REMEMBERED = 2

# By window: the last event that could change the groups, and the groups. Few events can, so this is nearly always good.
_remembered: dict[int, tuple[bytes | None, Findings]] = {}


class GroupView(View):
    id: str
    confidence: Confidence
    reasons: list[str]
    against: list[str] = Field(description="What speaks against these being duplicates. Only `possible` has any.")
    currency: str
    excess: int
    keep: ChargeView
    duplicates: list[ChargeView]


class PendingView(View):
    reference: str | None
    confidence: Confidence = Field(description="The grade that they will have if they all go through.")
    reasons: list[str]
    against: list[str]
    currency: str
    charges: list[ChargeView]


class DuplicatesPage(Page[GroupView]):
    totals: list[DuplicateTotal]
    pending: list[PendingView] = Field(description="Orders that are not yet paid twice. The newest, up to `limit`.")
    pending_count: int
    cautions: list[str] = Field(description="The values that were taken for no reference.")


async def live_groups(snapshot: Snapshot, wanted: DuplicateFilter) -> list[Group]:
    """Newest first."""
    return wanted.select((await live_findings(snapshot, wanted.window_seconds)).groups)


async def live_findings(snapshot: Snapshot, window: int) -> Findings:
    change = await last_change(snapshot, window)
    known = _remembered.get(window)
    if known is None or known[0] != change:
        # In a thread, so that a large incident does not stall the requests that this process is answering.
        known = change, await asyncio.to_thread(weigh, await all_candidates(snapshot, window), window)
    _remembered.pop(window, None)
    _remembered[window] = known
    if len(_remembered) > _WINDOWS_REMEMBERED:
        del _remembered[next(iter(_remembered))]
    return known[1]


async def find_group(snapshot: Snapshot, group_id: str) -> Group:
    own = window_in(group_id)
    if own is not None and own <= MAX_WINDOW_SECONDS:
        for window in (DEFAULT_WINDOW_SECONDS, own):
            groups = await live_groups(snapshot, DuplicateFilter(window_seconds=window))
            for group in groups + DuplicateFilter(window_seconds=window, look_alikes=True).select(groups):
                if group.window_seconds == own and group.id == group_id:
                    return group
    detail = "No group has this id now. An id changes with the group's members: read the duplicates again."
    raise Refusal(Code.NOT_FOUND, detail)


async def pending_groups(snapshot: Snapshot) -> list[Group]:
    """Newest first."""
    rows = await snapshot.rows(select(contested_orders.c.stream).where(contested_orders.c.is_open))
    payments = (await snapshot.payments(row.stream for row in rows)).values() if rows else ()
    charges = [(payment.stream, charge) for payment in payments for charge in payment.charges]
    unpaid = {charge.id for _, charge in charges if may_yet_pay(charge)}
    return find_pending((candidate_of(s, c) for s, c in charges if c.amount_captured or c.id in unpaid), unpaid)


async def list_duplicates(
    snapshot: Snapshot, wanted: DuplicateFilter, limit: int | None, cursor: str | None = None
) -> DuplicatesPage:
    findings = await live_findings(snapshot, wanted.window_seconds)
    groups = rest = wanted.select(findings.groups)
    pending = wanted.select(await pending_groups(snapshot))
    if cursor:
        after = decode_cursor(cursor, datetime, str)
        rest = [group for group in groups if group.rank < after]
    page, next_cursor = cut_page(rest, limit or len(rest), lambda group: group.rank)
    return DuplicatesPage(
        data=await group_views(snapshot, page),
        totals=totals_of(groups),
        pending=[_pending_view(group) for group in await group_views(snapshot, pending[:limit])],
        pending_count=len(pending),
        cautions=void_cautions(findings.void_references),
        next_cursor=next_cursor,
        position=snapshot.position,
        stale=snapshot.stale,
    )


async def group_views(snapshot: Snapshot, groups: Sequence[Group]) -> list[GroupView]:
    payments = await snapshot.payments(charge.stream for group in groups for charge in (group.keep, *group.duplicates))

    def view(charge: Candidate) -> ChargeView:
        return charge_view(payments[charge.stream], payments[charge.stream].charge(charge.id), snapshot.mode)

    return [
        GroupView(
            id=group.id,
            confidence=group.confidence,
            reasons=list(group.reasons),
            against=list(group.against),
            currency=group.currency,
            excess=group.excess,
            keep=view(group.keep),
            duplicates=[view(charge) for charge in group.duplicates],
        )
        for group in groups
    ]


def _pending_view(group: GroupView) -> PendingView:
    shared = {name: getattr(group, name) for name in ("confidence", "reasons", "against", "currency")}
    return PendingView(reference=group.keep.reference, charges=[group.keep, *group.duplicates], **shared)


async def emails_of(snapshot: Snapshot, groups: Sequence[Group]) -> dict[str, str]:
    """The members' addresses, by `payer`. They are read each time, as they can be erased."""
    return await addresses_of(snapshot.rows, (charge.payer for group in groups for charge in group.members))
