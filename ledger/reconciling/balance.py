"""Holding the books' closing balance against the one that the provider reports."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ledger.providers.lists import RecordSource
from ledger.reconciling.period import Movement, PeriodCheck
from ledger.reconciling.rules import Finding, Findings, Side
from ledger.reconciling.sources import ENTRY_MAY_FOLLOW
from ledger.reconciling.views import ProviderBalanceView

_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)
_BEYOND_NOW = timedelta(days=30)
_LISTS_LAG = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class ProviderBalance:
    """`in_doubt` is the money that moved while the balance was read, and may or may not be in it."""

    held: Mapping[str, int]
    in_doubt: Mapping[str, int]


async def balance_after(period: PeriodCheck, lists: RecordSource, began: datetime) -> ProviderBalance | None:
    """The provider tells only its present balance, so the entries that came after the period's are taken off.

    `began` is when the run did: the period's own list lacks what was made since. None if the key may not ask.
    """
    since: Counter[str] = Counter()
    in_doubt: Counter[str] = Counter()
    moment = max(period.start, min(period.end, began - ENTRY_MAY_FOLLOW))
    seen, newest, until = set(), moment, max(moment, began) + _BEYOND_NOW
    async for page in lists.entries(moment, until):
        for entry in page:
            since[entry.currency] += 0 if period.has_counted(entry) else entry.amount - entry.fee
            seen.add(entry.entry_id)
            newest = max(newest, entry.created_at)
    if (balance := await lists.balance()) is None:
        return None
    async for page in lists.entries(max(moment, newest - _LISTS_LAG), until):
        for entry in page:
            in_doubt[entry.currency] += 0 if entry.entry_id in seen else abs(entry.amount - entry.fee)
    return ProviderBalance({code: balance.get(code, 0) - since[code] for code in {*balance, *since}}, in_doubt)


async def currencies_before(lists: RecordSource, moment: datetime) -> set[str]:
    """Those of the last page of the provider's entries before this time. Empty only if it has none."""
    page = await anext(lists.entries(_BEGINNING, moment), None) if moment > _BEGINNING else None
    return {entry.currency for entry in page or ()}


def compare_balances(
    theirs: ProviderBalance,
    brought_forward: Mapping[str, int],
    movements: Sequence[Movement],
    complete: Collection[str] | None,
    end: datetime,
) -> tuple[list[ProviderBalanceView], Findings]:
    """`complete` names the currencies whose whole history the books hold or stand in for. None is all of them."""
    moved = {movement.currency: movement for movement in movements}
    balances, findings = [], []
    for code in sorted({*theirs.held, *brought_forward, *moved}):
        movement = moved.get(code, Movement(code, 0, 0, 0))
        ours, held = brought_forward.get(code, 0) + movement.ours, theirs.held.get(code, 0)
        # What the period's own rows tell of is not told a second time.
        gap = ours != held and abs(ours - held - (movement.ours - movement.theirs))
        checked = (complete is None or code in complete) and not 0 < gap <= theirs.in_doubt.get(code, 0)
        if ours or held or code in moved:
            balances.append(ProviderBalanceView(currency=code, ours=ours, theirs=held, checked=checked))
        if checked and gap:
            detail = "The books began this period at another balance. Check the opening balance and earlier periods."
            sides = Side(ours, code, "held"), Side(held, code, "held")
            findings.append(Finding("different", "balance", None, *sides, end, detail=detail))
    return balances, findings
