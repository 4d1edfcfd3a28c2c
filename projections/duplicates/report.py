"""The live report of duplicates."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import any_, select

from ledger.service.views import ChargeView, View
from ledger.store.postgres import NAMES, as_json
from projections.charges.listing import decode_cursor, encode_cursor, views_of
from projections.charges.table import charges
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, Candidate, Confidence, Group, find_groups
from projections.reader import Page, Snapshot


@dataclass(frozen=True, slots=True)
class DuplicateFilter:
    start: datetime | None = None
    end: datetime | None = None
    window_seconds: int = DEFAULT_WINDOW_SECONDS
    confidence: Collection[Confidence] = ("certain", "likely", "possible")

    def admits(self, group: Group) -> bool:
        return group.confidence in self.confidence and any(
            (self.start is None or charge.created_at >= self.start)
            and (self.end is None or charge.created_at < self.end)
            for charge in group.duplicates
        )


class GroupView(View):
    id: str
    confidence: Confidence
    reasons: list[str]
    currency: str
    excess: int
    keep: ChargeView
    duplicates: list[ChargeView]


class DuplicateTotal(View):
    currency: str
    confidence: Confidence
    groups: int
    excess: int


class DuplicatesPage(Page[GroupView]):
    totals: list[DuplicateTotal]


async def live_groups(snapshot: Snapshot, wanted: DuplicateFilter) -> list[Group]:
    """Newest first."""
    c = charges.c
    columns = (c.created_at, c.id, c.amount_captured, c.currency, c.amount_left, c.reference, c.description)
    payer = (c.customer, c.provider_customer, c.payer, c.fingerprint, c.dismissed)
    candidates = await snapshot.rows(select(*columns, *payer).where(c.amount_left > 0))
    both = select(c.customer, c.provider_customer).where(c.customer.is_not(None), c.provider_customer.is_not(None))
    links = [(ours, theirs) for ours, theirs in await snapshot.rows(both.distinct())]
    groups = find_groups(map(Candidate._make, candidates), links, wanted.window_seconds)
    return sorted(filter(wanted.admits, groups), key=_order, reverse=True)


def totals_of(groups: Sequence[Group]) -> list[DuplicateTotal]:
    counts: Counter[tuple[Confidence, str]] = Counter()
    excess: Counter[tuple[Confidence, str]] = Counter()
    for group in groups:
        counts[group.confidence, group.keep.currency] += 1
        excess[group.confidence, group.keep.currency] += group.excess
    return [
        DuplicateTotal(confidence=key[0], currency=key[1], groups=counts[key], excess=excess[key])
        for key in sorted(counts)
    ]


async def list_duplicates(
    snapshot: Snapshot, wanted: DuplicateFilter, limit: int, cursor: str | None = None
) -> DuplicatesPage:
    groups = await live_groups(snapshot, wanted)
    after = decode_cursor(cursor) if cursor else None
    rest = [group for group in groups if after is None or _order(group) < after]
    page = rest[:limit]
    members = [charge.id for group in page for charge in (group.keep, *group.duplicates)]
    where = select(charges.c.id, charges.c.stream).where(charges.c.id == any_(NAMES))
    views = {
        view.id: view for view in await views_of(snapshot, await snapshot.rows(where, {"names": as_json(members)}))
    }
    return DuplicatesPage(
        data=[
            GroupView(
                id=group.id,
                confidence=group.confidence,
                reasons=list(group.reasons),
                currency=group.keep.currency,
                excess=group.excess,
                keep=views[group.keep.id],
                duplicates=[views[charge.id] for charge in group.duplicates],
            )
            for group in page
        ],
        totals=totals_of(groups),
        next_cursor=encode_cursor(*_order(page[-1])) if len(rest) > limit else None,
        position=snapshot.position,
        stale=snapshot.stale,
    )


def _order(group: Group) -> tuple[datetime, str]:
    return group.duplicates[-1].created_at, group.id
