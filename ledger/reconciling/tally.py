"""Adding up the findings of one run, and saying what they come to."""

from collections import Counter
from typing import Literal

from ledger.reconciling.period import Movement
from ledger.reconciling.rules import DIFFERENCES, OUTCOMES, Finding, FindingKind, Findings, Outcome
from ledger.reconciling.views import FindingTotal, ProviderBalanceView

_VERDICTS = {
    "agrees": "The ledger agrees with the provider",
    "incomplete": "Nothing differs, but the books are not complete",
    "differs": "The ledger and the provider differ",
}

_COUNTED = {outcome: outcome.replace("_", " ") for outcome in OUTCOMES} | {"unbooked": "not booked yet"}


class FindingTally:
    def __init__(self) -> None:
        self.counts: Counter[Outcome] = Counter()
        self.adopted = 0
        self.books_position: int | None = None
        self.movements: list[Movement] = []
        self.balances: list[ProviderBalanceView] = []
        self.lacks_history: list[str] = []
        self.has_read_balance = False
        self._totals: dict[tuple[Outcome, FindingKind, str], FindingTotal] = {}

    @property
    def differences(self) -> int:
        return sum(self.counts[outcome] for outcome in DIFFERENCES)

    def add(self, findings: Findings) -> None:
        for finding in findings:
            self.counts[finding.outcome] += 1
            self.adopted += finding.adopted
            if finding.ours:
                self._total(finding, finding.ours.currency).ours += finding.ours.amount
            if finding.theirs:
                self._total(finding, finding.theirs.currency).theirs += finding.theirs.amount
            if side := finding.theirs or finding.ours:
                self._total(finding, side.currency).count += 1

    def totals(self) -> list[FindingTotal]:
        return sorted(self._totals.values(), key=lambda t: (OUTCOMES.index(t.outcome), t.kind, t.currency))

    def status(self) -> Literal["agrees", "incomplete", "differs"]:
        if self.differences:
            return "differs"
        is_under_way = self.counts["unbooked"] or self.counts["in_flight"]
        return "incomplete" if is_under_way or self.lacks_history or self._unjudged() else "agrees"

    def summary(self) -> str:
        counts = ", ".join(f"{self.counts[o]:,} {_COUNTED[o]}" for o in OUTCOMES if self.counts[o])
        sentences = [f"{_VERDICTS[self.status()]}: {counts or 'nothing to compare'}."]
        if self.adopted:
            sentences.append(f"Recorded {self.adopted:,}.")
        if not self.has_read_balance:
            sentences.append("Only the period was checked: the provider's balance was not read.")
        if unjudged := ", ".join(self._unjudged()):
            sentences.append(f"Only the period was checked: the balance in {unjudged} is not the provider's.")
        if self.lacks_history:
            sentences.append(
                f"The provider has earlier entries in {', '.join(self.lacks_history)} than reconciling has covered. "
                "Set an opening balance at or before the period's start, "
                "or run `onceledger reconcile --adopt --from` with the account's first day."
            )
        return " ".join(sentences)

    def _unjudged(self) -> list[str]:
        """The currencies whose balances are unequal, though that proves nothing."""
        return [balance.currency for balance in self.balances if not balance.checked and balance.ours != balance.theirs]

    def _total(self, finding: Finding, currency: str) -> FindingTotal:
        key = (finding.outcome, finding.kind, currency)
        if key not in self._totals:
            self._totals[key] = FindingTotal(outcome=key[0], kind=key[1], currency=currency, count=0, ours=0, theirs=0)
        return self._totals[key]
