"""What a cancellation of waiting work did."""

from collections import Counter

from pydantic import Field

from ledger.backlog.rules import Drop, Fate
from ledger.domain.events.operations import Scope
from ledger.service.views import View


class BacklogTotal(View):
    scope: Scope
    currency: str
    count: int
    amount: int


class CanceledBacklog(View):
    dry_run: bool
    canceled: int = Field(description="Had not reached the provider, and never will.")
    cancel_requested: int = Field(description="The provider is asked to cancel. A confirmation under way may win.")
    too_late: int = Field(description="Left alone: being captured, processed or refunded at the provider.")
    totals: list[BacklogTotal] = Field(description="Of the first two kinds.")


def backlog_view(dropped: list[Drop], dry_run: bool) -> CanceledBacklog:
    fates: Counter[Fate] = Counter(drop.fate for drop in dropped)
    totals: dict[tuple[Scope, str], BacklogTotal] = {}
    for scope, currency, amount, fate, _ in dropped:
        if fate != "too_late":
            if (scope, currency) not in totals:
                totals[scope, currency] = BacklogTotal(scope=scope, currency=currency, count=0, amount=0)
            totals[scope, currency].count += 1
            totals[scope, currency].amount += amount
    return CanceledBacklog(
        dry_run=dry_run,
        canceled=fates["canceled"],
        cancel_requested=fates["cancel_requested"],
        too_late=fates["too_late"],
        totals=[totals[key] for key in sorted(totals)],
    )
