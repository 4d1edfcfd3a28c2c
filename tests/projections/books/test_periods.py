"""A posting belongs to exactly one period."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random
from zoneinfo import ZoneInfo

import pytest

from api.presenting.journal.export import JournalRequest, open_journal
from api.settings import Settings
from api.wiring import open_services
from ledger.books.streams import read_bookkeeping
from ledger.domain.events.books import BalanceEntryRecorded, BooksClosed, BooksReopened
from ledger.store.records import Append, Write
from projections.books.periods import Period
from projections.books.report import read_balances

ZONE = ZoneInfo("Africa/Johannesburg")
BOUNDS = [datetime(2025, month, 1, tzinfo=ZONE).astimezone(UTC) for month in range(1, 8)]
MONTHS = [Period(start, end, ZONE) for start, end in pairwise(BOUNDS)]


class Books:
    def __init__(self, services):
        self.services = services

    async def append(self, stream, version, event):
        append = Append([Write(stream, version, [event])], "test", self.services.log.now())
        assert await self.services.store.append(append) == "appended"

    async def post(self, amount, at):
        entry = BalanceEntryRecorded(
            entry_id=f"txn_{amount}", kind="other", provider_type="topup", amount=amount, fee=0, currency="ZAR",
            provider_time=at,
        )  # fmt: skip
        await self.append(f"entry:{entry.entry_id}", 0, entry)

    async def keep(self, event):
        await self.append("operations:books", (await read_bookkeeping(self.services.store)).version, event)

    async def export(self, month):
        """Its statement, and each posting's amount, which is also its name."""
        file = await open_journal(self.services.reader, JournalRequest(month, "json", "ZAR", "posting"))
        entries = json.loads("".join([text async for text in file.text]))["data"]
        return file.statement.data[0], sorted(entry["legs"][0]["debit"] for entry in entries)


@pytest.mark.parametrize("seed", range(2))
async def test_each_posting_is_in_one_months_journal_whatever_the_order_of_exports_closes_and_reopenings(
    settings, seed
):
    draw, filed, late_seen = Random(seed), {}, False
    # Months before `first_open` are closed. Each posting is known by its amount.
    first_open, moved_in, belongs_to = 0, {}, {}
    async with open_services(Settings(_env_file=None, **settings), create=True) as services:
        books = Books(services)
        for amount in range(1, 61):
            number, step = draw.randrange(len(MONTHS) - 1), draw.random()
            at = draw.choice((BOUNDS[number], BOUNDS[number + 1] - timedelta(seconds=1)))
            await books.post(amount, at)
            moved_in[amount], belongs_to[amount] = number, max(number, first_open)
            number = draw.randrange(len(MONTHS) - 1)
            if step < 0.25 and number >= first_open:
                await books.keep(BooksClosed(until=BOUNDS[number + 1]))
                first_open = number + 1
            elif step < 0.15 and number < first_open:
                await books.keep(BooksReopened(since=BOUNDS[number], reason="Too soon"))
                first_open, filed = number, {n: file for n, file in filed.items() if n < number}
                belongs_to |= {a: max(moved_in[a], number) for a, n in belongs_to.items() if n >= number}
            elif step > 0.6:
                statement, amounts = exported = await books.export(MONTHS[number])
                assert amounts == [a for a, n in belongs_to.items() if n == number]
                assert statement.late == sum(a for a in amounts if moved_in[a] < number)
                assert number >= first_open or filed.setdefault(number, exported) == exported

        await books.keep(BooksClosed(until=BOUNDS[-1]))
        found, closing = Counter(), 0
        for number, month in enumerate(MONTHS):
            statement, amounts = filed.get(number) or await books.export(month)
            found.update(amounts)
            assert statement.opening == closing
            closing, late_seen = statement.closing, late_seen or bool(statement.late)
            async with services.reader.snapshot() as snapshot:
                balances = (await read_balances(snapshot, end=month.end)).data
            assert sum(row.balance for row in balances if row.account == "provider:stripe") == closing
    assert found == Counter(moved_in.keys()) and late_seen
