"""What the books hold from before an opening balance, and when that makes a figure unsafe."""

from sqlalchemy import case

from ledger.domain.events.books import OpeningBalanceSet
from ledger.domain.money import major_units
from projections.books.sums import sum_postings
from projections.books.window import ReportWindow, bookkeeping_at
from projections.engine.reader import Reader, Snapshot


async def now_moved_before(reader: Reader, opening: OpeningBalanceSet) -> int:
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        return await _moved_before(snapshot, snapshot.position, opening)


async def _moved_before(snapshot: Snapshot, position: int, opening: OpeningBalanceSet) -> int:
    at = opening.at
    sums = await sum_postings(
        snapshot, position, lambda time, _: case((time < at, "earlier")), [at], currency=opening.currency
    )
    return sum(found.net for found in sums if found.account != "opening")


async def opening_warnings(snapshot: Snapshot, window: ReportWindow, currency: str | None) -> list[str]:
    kept, warnings = await bookkeeping_at(snapshot, window.position), []
    for code, opening in sorted(kept.openings.items()):
        if currency not in (None, code):
            continue
        adjustments = kept.adjustments[code]
        excess = await _moved_before(snapshot, window.position, opening) + adjustments.total() - opening.amount
        if window.period.end and window.period.end <= opening.at:
            # With no adjustment, the recorded history adds up to the opening balance by itself.
            if excess or any(adjustments.values()):
                warnings.append(
                    f"This period ends before the opening balance in {code} applies, and the history on record does "
                    "not lead to that balance. The closing balance may not be the provider's."
                )
        elif excess:
            warnings.append(
                f"The balances are {code} {major_units(abs(excess), code)} too {'high' if excess > 0 else 'low'}: "
                "history from before the opening balance was recorded, and is not offset yet. "
                "The next close or reconciliation that records does that."
            )
    return warnings
