"""A period's postings as journal entries, read a little at a time."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import date, datetime, time, timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from sqlalchemy import func, select, true

from ledger.books.postings import PROVIDER_ACCOUNT
from ledger.books.rules import ACCOUNTS, Account
from ledger.store.database import AnyRow, Database
from projections.books.listing import place_of, read_postings
from projections.books.sums import Sum
from projections.books.tables import postings
from projections.books.window import ReportWindow
from projections.engine.reader import Snapshot

Grain = Literal["day", "period", "posting"]

_PAGE = 1000
_p = postings.c


class JournalEntry(NamedTuple):
    """Each leg is an account and what it is debited, so a credit is negative and the legs sum to zero."""

    number: str
    date: date
    narration: str
    currency: str
    legs: Sequence[tuple[Account, int]]


class Journal:
    """Postings up to the window's position never change, so nothing is held open while a slow reader reads."""

    def __init__(self, database: Database, window: ReportWindow, currency: str | None, sums: Sequence[Sum]) -> None:
        self._database = database
        self._window = window
        self._currency = currency
        self._sums = sums
        self._zone = window.period.zone

    async def pages(self, grain: Grain) -> AsyncIterator[Iterable[JournalEntry]]:
        """Late postings come first, dated on the period's first day so that they reopen no earlier one."""
        if grain == "posting":
            async for rows in self._postings():
                yield map(self._entry_of, rows)
            return
        period = self._window.period
        if period.start:
            late = (found for found in self._sums if found.group == "late")
            yield self._summaries(late, self._date(period.start), "-L", "Stripe, recorded late for earlier periods")
        if grain == "day":
            async for day, sums in self._days():
                yield self._summaries(sums, day, "", f"Stripe, {day}")
        elif within := [found for found in self._sums if found.group == "within"]:
            last_day = self._date(await self._last_moment())
            yield self._summaries(within, last_day, "-P", f"Stripe, the period to {last_day}")

    async def _postings(self) -> AsyncIterator[Sequence[AnyRow]]:
        after = None
        while True:
            async with self._reading() as snapshot:
                rows = await read_postings(snapshot, self._window, self._currency, None, after, _PAGE)
            yield rows
            if len(rows) < _PAGE:
                return
            after = place_of(rows[-1])

    async def _days(self) -> AsyncIterator[tuple[date, list[Sum]]]:
        """Skips to the next day that has postings, however far off."""
        sums = select(
            _p.account,
            _p.currency,
            func.count(),
            func.sum(func.greatest(_p.inflow, 0)),
            func.sum(func.greatest(-_p.inflow, 0)),
        ).group_by(_p.account, _p.currency)
        chosen = self._window.is_within(_p.occurred_at) & (_p.position <= self._window.position)
        chosen &= _p.currency == self._currency if self._currency else true()
        unread = sum(found.postings for found in self._sums if found.group == "within")
        remaining = chosen
        while unread > 0:
            async with self._reading() as snapshot:
                ((first,),) = await snapshot.rows(select(func.min(_p.occurred_at)).where(remaining))
                day = self._date(first)
                midnight = datetime.combine(day + timedelta(days=1), time(), self._zone)
                # Where clocks go back across midnight, a day comes round again for an hour.
                midnight = midnight if midnight > first else midnight.replace(fold=1)
                rows = await snapshot.rows(sums.where(chosen, _p.occurred_at >= first, _p.occurred_at < midnight))
            yield day, [Sum("within", account, code, n, int(ins), int(outs)) for account, code, n, ins, outs in rows]
            unread -= sum(row[2] for row in rows)
            remaining = chosen & (_p.occurred_at >= midnight)

    async def _last_moment(self) -> datetime:
        if end := self._window.period.end:
            return end - timedelta(microseconds=1)
        async with self._reading() as snapshot:
            latest = select(func.max(_p.occurred_at)).where(_p.position <= self._window.position)
            moment: datetime = (await snapshot.rows(latest))[0][0]
        return moment

    def _summaries(self, sums: Iterable[Sum], day: date, suffix: str, narration: str) -> Iterator[JournalEntry]:
        """Debits and credits are not netted, so that they add up to the control totals."""
        in_order = sorted(sums, key=lambda found: (found.currency, ACCOUNTS.index(found.account)))
        for currency, group in groupby(in_order, lambda found: found.currency):
            its = list(group)
            legs: list[tuple[Account, int]] = [
                (PROVIDER_ACCOUNT, sum(found.inflows for found in its)),
                (PROVIDER_ACCOUNT, -sum(found.outflows for found in its)),
            ]
            for found in its:
                legs += ((found.account, -found.inflows), (found.account, found.outflows))
            words = f"{narration} ({currency}, at position {self._window.position})"
            yield JournalEntry(f"OL-{day:%Y%m%d}-{currency}{suffix}", day, words, currency, [x for x in legs if x[1]])

    def _entry_of(self, row: AnyRow) -> JournalEntry:
        position, occurred_at, inflow, number, account, currency, charge_id, provider_id, _ = row
        start, name = self._window.period.start, f"OL-{position}-{number + 1}"
        words = " ".join(filter(None, ("Stripe", account, charge_id, provider_id, f"({name})")))
        if start and occurred_at < start:
            words, occurred_at = f"{words}, recorded late for {self._date(occurred_at)}", start
        legs = ((PROVIDER_ACCOUNT, inflow), (account, -inflow))
        return JournalEntry(name, self._date(occurred_at), words, currency, legs)

    def _date(self, moment: datetime) -> date:
        return moment.astimezone(self._zone).date()

    @asynccontextmanager
    async def _reading(self) -> AsyncIterator[Snapshot]:
        async with self._database.transaction(timeout_seconds=60) as connection:
            yield Snapshot(connection, self._window.position, False)
