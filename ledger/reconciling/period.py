"""Holding a period's postings against the provider's entries: source by source, and then in total.

The postings are the ones that reports read. Nearly every source is settled by them and the provider's list alone, and
only one that is not gets a closer look, which takes several calls.
"""

import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

from ledger.books.postings import postings_of
from ledger.domain.payment import Charge
from ledger.domain.provider_records import EntryReport, correction_stream, entry_stream, source_of
from ledger.domain.provider_states import PaymentReport
from ledger.payments.repository import PaymentRepository
from ledger.providers.lists import RecordSource
from ledger.reconciling import rules
from ledger.reconciling.adopter import booked_entry
from ledger.reconciling.corrections import DatedPosting, ReportedPosting, entry_postings, gaps_between
from ledger.reconciling.rules import Finding, Findings, Side, Together
from ledger.reconciling.sources import SourceCheck, Sources

_PAGE = 100


class ReportedBooks(Protocol):
    """The books as reports show them at `position`, but for the opening balance."""

    @property
    def position(self) -> int: ...

    def postings(self, start: datetime, end: datetime) -> AsyncIterator[Sequence[ReportedPosting]]: ...

    async def sums(self, start: datetime, end: datetime) -> tuple[Mapping[str, int], Mapping[str, int]]:
        """What the provider's account gained before the period and in it, by currency, as a statement sums it."""

    async def in_suspense(self, end: datetime) -> Sequence[str]:
        """The sources that put money there before this time, and still have some."""


@dataclass(frozen=True, slots=True)
class Movement:
    """How the balance at the provider moved in the period. `unexplained` is the part of any gap that no row tells."""

    currency: str
    ours: int
    theirs: int
    unexplained: int


@dataclass(slots=True)
class _Source:
    entries: list[DatedPosting] = field(default_factory=list)  # each at its net amount
    expected: list[DatedPosting] = field(default_factory=list)
    posted: list[DatedPosting] = field(default_factory=list)
    charge_id: str | None = None


class PeriodCheck:
    def __init__(
        self,
        log: PaymentRepository,
        lists: RecordSource,
        sources: Sources,
        look: Callable[[str | None, str | None], Awaitable[PaymentReport | None]],
        together: Together,
    ) -> None:
        self._log, self._lists, self._checker, self._look, self._together = log, lists, sources, look, together
        self._sources: dict[str, _Source] = defaultdict(_Source)
        self._source_of: dict[str, str] = {}  # by an entry's stream, or a charge's id
        self._left_out: set[str] = set()
        self.start = self.end = datetime.min.replace(tzinfo=UTC)
        self._position = 0
        self._ours: Counter[str] = Counter()
        self._theirs: Counter[str] = Counter()
        self._explained: Counter[str] = Counter()
        # What the books hold from before the period.
        self.earlier: Counter[str] = Counter()

    def note_entry(self, entry: EntryReport, is_booked: bool, paid: Charge | None) -> None:
        """`paid` is the ledger's charge, if the entry's source is what paid it."""
        source_id = self._source_of[entry_stream(entry.entry_id)] = source_of(entry)
        source, expected = self._sources[source_id], entry_postings(entry)
        source.entries.append(_net(entry))
        if not is_booked:  # its own row says so, and only what the charge's events post is expected yet
            own = [DatedPosting(entry.created_at, *made) for made in postings_of(entry.as_event(None))]
            expected = [posting for posting in gaps_between(own, expected) if posting.account != "suspense"]
        source.expected += expected
        if paid:
            source.charge_id, self._source_of[paid.id] = paid.id, source_id

    def leave_out(self, *names: str | None) -> None:
        """A row already says how this source differs, and this run cannot mend it."""
        self._left_out.update(filter(None, names))

    async def check(self, books: ReportedBooks, start: datetime, end: datetime) -> AsyncIterator[Findings]:
        # The provider counts whole seconds.
        self.start = datetime.fromtimestamp(math.floor(start.timestamp()), UTC)
        self.end = datetime.fromtimestamp(math.ceil(end.timestamp()), UTC)
        self._position = books.position
        earlier, within = await books.sums(self.start, self.end)
        self.earlier.update(earlier)
        self._ours.update(within)
        async for page in books.postings(self.start, self.end):
            strangers = {name for row in page if (name := _owner(row)) not in self._source_of}
            yield await self._together([partial(self._place, name) for name in sorted(strangers)])
            for row in page:
                self._sources[self._source_of[_owner(row)]].posted.append(row.posting)
        in_suspense = set(await books.in_suspense(self.end))
        names = list(dict.fromkeys([*self._sources, *sorted(in_suspense)]))
        for first in range(0, len(names), _PAGE):
            page_names = names[first : first + _PAGE]
            odd = [name for name in page_names if not self._settles(name, name in in_suspense)]
            yield await self._together([partial(self._look_closer, name) for name in odd])
        yield [self._total_differs(movement) for movement in self.movements() if movement.unexplained]

    def movements(self) -> list[Movement]:
        ours, theirs = self._ours, self._theirs
        return [
            Movement(code, ours[code], theirs[code], ours[code] - theirs[code] - self._explained[code])
            for code in sorted(ours.keys() | theirs.keys())
        ]

    def has_counted(self, entry: EntryReport) -> bool:
        return entry_stream(entry.entry_id) in self._source_of and self.start <= entry.created_at < self.end

    async def _place(self, name: str) -> Findings:
        """Finds the source of a posting that no listed entry leads to."""
        self._source_of[name] = name
        if name.startswith(prefix := correction_stream("")):
            self._source_of[name] = name.removeprefix(prefix)
        elif name.startswith(prefix := entry_stream("")):
            if entry := await self._lists.entry(entry_id := name.removeprefix(prefix)):
                self.note_entry(entry, True, None)  # another run has recorded it since this one's list was read
            elif booked := await booked_entry(self._log, entry_id):
                self.leave_out(name)
                return [rules.unlisted_entry(booked)]
        elif stream := await self._log.store.owner(name):
            charge = (await self._log.load(stream)).charge(name)
            source_id = charge.provider_charge_id
            if not source_id and (report := await self._look(charge.provider_payment_id, None)):
                source_id = report.charge_id
            # One that is on record twice must not hide behind its twin.
            if source_id and self._sources[source_id].charge_id in (None, name):
                self._source_of[name] = source_id
            self._sources[self._source_of[name]].charge_id = name
        return []

    def _settles(self, name: str, is_in_suspense: bool) -> bool:
        source = self._sources[name]
        # Money waits there rightly only if this run's own list shows that its source is still pending.
        is_overdue = is_in_suspense and not any(posting.account == "suspense" for posting in source.expected)
        if self._left_out.isdisjoint((name, source.charge_id)) and (
            is_overdue or gaps_between(source.posted, source.expected)
        ):
            return False
        _add(self._theirs, source.entries)
        _add(self._explained, source.posted, less=source.entries)
        del self._sources[name]
        return True

    async def _look_closer(self, name: str) -> Findings:
        source = self._sources.pop(name)
        entry_ids = [entry.entry_id for entry in source.entries if entry.entry_id]
        checked = await self._checker.check(name, entry_ids, source.charge_id)
        logged = [posting for position, posting in checked.posted if position <= self._position]
        self._count(checked, logged)
        self._source_of.update((entry_stream(entry.entry_id), name) for entry in checked.entries)
        findings = [checked.finding] if checked.finding else []
        if gaps := gaps_between(self._within(logged), source.posted):
            _add(self._explained, gaps)
            findings.append(_misreported(name, source.charge_id, gaps[0]))
        return findings

    def _count(self, checked: SourceCheck, logged: Sequence[DatedPosting]) -> None:
        """Brings the totals up to the closer look. A posting that ties is counted on its entry's side of a bound."""
        entries = [_net(entry) for entry in checked.entries]
        posted = entries if checked.ties else [posting for _, posting in checked.posted]
        _add(self._ours, self._within(posted), less=self._within(logged))
        _add(self._theirs, self._within(entries))
        _add(self._explained, self._within(posted), less=self._within(entries))
        now, then = ([posting for posting in side if posting.at < self.start] for side in (posted, logged))
        _add(self.earlier, now, less=then)

    def _within(self, postings: Iterable[DatedPosting]) -> list[DatedPosting]:
        return [posting for posting in postings if self.start <= posting.at < self.end]

    def _total_differs(self, movement: Movement) -> Finding:
        ours, theirs = (Side(net, movement.currency, "moved") for net in (movement.ours, movement.theirs))
        detail = "The statement's total is not that of the postings. `onceledger verify` finds where."
        return Finding("different", "total", None, ours, theirs, self.end, detail=detail)


def _owner(row: ReportedPosting) -> str:
    return row.stream or row.charge_id or ""


def _net(entry: EntryReport) -> DatedPosting:
    return DatedPosting(entry.created_at, "provider:stripe", entry.amount - entry.fee, entry.currency, entry.entry_id)


def _add(sums: Counter[str], postings: Iterable[DatedPosting], less: Iterable[DatedPosting] = ()) -> None:
    for sign, side in ((1, postings), (-1, less)):
        for posting in side:
            sums[posting.currency] += sign * posting.inflow


def _misreported(source_id: str, charge_id: str | None, gap: DatedPosting) -> Finding:
    detail = "Reports hold a posting that the log does not give. `onceledger rebuild` makes them again."
    ours = Side(gap.inflow, gap.currency, gap.account)
    return Finding("different", "postings", source_id, ours, None, gap.at, charge_id, detail=detail)
