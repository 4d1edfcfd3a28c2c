"""Making a cleanup's plan from the live report of duplicates."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from ledger.cleanups.requests import MAX_ITEMS, NewCleanup
from ledger.cleanups.rules import item_for, totals_of
from ledger.domain.events.cleanups import CleanupItem, LeftOut, PassedOver
from ledger.domain.payment import Payment
from ledger.domain.refusals import invalid
from ledger.store.batching import MAX_BATCH
from ledger.store.records import Store
from projections.cleanups.choosing import choose
from projections.cleanups.recipients import recipients
from projections.duplicates.report import live_groups, pending_groups
from projections.duplicates.rules import CONFIDENCES, DuplicateFilter, Group
from projections.engine.reader import Reader, Snapshot


async def draft_plan(reader: Reader, request: NewCleanup) -> tuple[list[CleanupItem], list[LeftOut], list[PassedOver]]:
    # A plan made from a stale report would miss duplicates without a word, so this one refuses instead.
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        wanted = DuplicateFilter(request.start, request.end, request.window, request.confidence, request.look_alikes)
        groups = await live_groups(snapshot, DuplicateFilter(window_seconds=request.window))
        items, left_out = await _select(reader.store, snapshot, wanted.select(groups), request)
        return items, left_out, list(_passed_over(groups, await pending_groups(snapshot), wanted))


def _passed_over(groups: list[Group], pending: list[Group], wanted: DuplicateFilter) -> Iterator[PassedOver]:
    any_grade, any_time = (
        replace(wanted, confidence=CONFIDENCES, look_alikes=False),
        replace(wanted, start=None, end=None),
    )
    # The look-alikes in a group may be taken without the rest of it.
    reached = {c.id for group in wanted.select(groups) for c in group.duplicates}
    look_alikes = {
        c.id for group in replace(wanted, confidence=(), look_alikes=True).select(groups) for c in group.duplicates
    }
    of_the_grades = any_time.select(groups)
    graded = {c.id for group in of_the_grades for c in group.duplicates}
    for why, some, taken in (
        ("confidence", any_grade.select(groups), graded),
        ("period", of_the_grades, reached),
        ("pending", any_grade.select(pending), set()),
    ):
        for grade in CONFIDENCES:
            extras = [c for group in some if group.confidence == grade for c in group.duplicates if c.id not in taken]
            if extras:
                totals = tuple(totals_of((c.left, c.currency) for c in extras))
                alike = sum(c.id in look_alikes for c in extras) if why == "confidence" else 0
                yield PassedOver(why=why, confidence=grade, totals=totals, look_alikes=alike)


async def _select(
    store: Store, snapshot: Snapshot, groups: Sequence[Group], request: NewCleanup
) -> tuple[list[CleanupItem], list[LeftOut]]:
    if (count := sum(len(group.duplicates) for group in groups)) > MAX_ITEMS:
        message = f"this period has {count:,} duplicates, and a plan takes {MAX_ITEMS:,}. Plan a shorter one at a time"
        raise invalid("from", message)
    await _require_known(store, "keep_ids", set(request.keep_ids))
    if request.exclude:
        await _require_known(store, "exclude", set(request.exclude) - {group.id for group in groups})

    members = [member for group in groups for member in (group.keep, *group.duplicates)]
    streams = list({member.stream for member in members})
    payments: dict[str, Payment] = {}
    for start in range(0, len(streams), MAX_BATCH):
        payments |= await snapshot.payments(streams[start : start + MAX_BATCH])
    by_id = {charge.id: charge for payment in payments.values() for charge in payment.charges}
    pairs, left_out = choose(groups, by_id, request.keep, set(request.keep_ids), set(request.exclude))

    tokens = await recipients(snapshot, [(by_id[pair.duplicate.id].terms, by_id[pair.kept.id].terms) for pair in pairs])
    items = [
        item_for(payments[duplicate.stream], duplicate.id, payments[kept.stream], kept.id, confidence, payer, against)
        for (duplicate, kept, confidence, against), payer in zip(pairs, tokens, strict=True)
    ]
    return items, left_out


async def _require_known(store: Store, field: str, ids: Set[str]) -> None:
    """A mistyped id, passed over in silence, would refund the very charge that it was meant to spare."""
    named = sorted(ids)
    if unknown := [name for name, stream in zip(named, await store.owners(named), strict=True) if stream is None]:
        more = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        what = "charge" if field == "keep_ids" else "charge, and no group in this plan,"
        raise invalid(field, f"no {what} has the id {unknown[0][:60]}{more}")
