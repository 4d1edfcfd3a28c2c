"""The reports read sums by day and block. Here they are held against adding up every posting by hand."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from api.settings import Settings
from api.wiring import open_services
from ledger.domain.events.books import BalanceEntryRecorded, BooksClosed
from ledger.store.records import Append, Write
from projections.books import listing, sums, tables
from projections.books.journal import Journal
from projections.books.listing import PostingFilter, list_postings
from projections.books.periods import Period
from projections.books.report import read_balances
from projections.books.statement import DEDUCTED, read_statement
from projections.books.window import LINES, find_window

FIRST_DAY = datetime(2025, 10, 20, tzinfo=UTC)
ZONES = [ZoneInfo(name) for name in ("UTC", "Asia/Kathmandu", "America/Havana", "Atlantic/Azores")]
LINE_OF_KIND = {"fee": "fees", "payout": "payouts", "other": "other"}


def some_time(draw):
    day = FIRST_DAY + timedelta(days=draw.randrange(16))
    return day + timedelta(minutes=draw.choice((0, 0, 15 * draw.randrange(96))))


async def write_history(services, draw):
    """Returns the postings as (position, time, line, currency, inflow), and the closes as (position, until)."""
    postings, closes = [], []
    for number in range(300):
        if number in (120, 210):
            event = BooksClosed(until=FIRST_DAY + timedelta(days=number // 30, hours=5))
            write = Write("operations:books", len(closes), [event])
        else:
            event = BalanceEntryRecorded(
                entry_id=f"txn_{number}",
                kind=draw.choice(list(LINE_OF_KIND)),
                provider_type="adjustment",
                amount=draw.choice((-1, 1)) * draw.randrange(1, 10**6),
                fee=draw.choice((0, 30)),
                currency=draw.choice(("ZAR", "JPY")),
                provider_time=some_time(draw),
            )
            write = Write(f"entry:txn_{number}", 0, [event])
        await services.store.append(Append([write], "test", services.log.now()))
        position = await services.store.head()
        if isinstance(event, BooksClosed):
            closes.append((position, event.until))
            continue
        postings.append((position, event.provider_time, LINE_OF_KIND[event.kind], event.currency, event.amount))
        if event.fee:
            postings.append((position, event.provider_time, "fees", event.currency, -event.fee))
    return postings, closes


def by_hand(postings, closes, period, cut):
    def closed_at(moment):
        return next((position for position, until in closes if position <= cut and until >= moment), None)

    last, previous = closed_at(period.end) or cut, closed_at(period.start)
    for position, time, line, currency, inflow in postings:
        if position <= last and time < period.end:
            earlier = "late" if previous and position > previous else "opening"
            yield position, earlier if time < period.start else line, currency, inflow


async def test_every_report_equals_its_postings_added_up_by_hand(settings, monkeypatch):
    for module in (tables, sums, listing):
        monkeypatch.setattr(module, "BLOCK", 32)
    monkeypatch.setattr("projections.books.journal._PAGE", 40)
    draw, lines_met = random.Random(5), Counter()
    async with open_services(Settings(_env_file=None, **settings)) as services:
        postings, closes = await write_history(services, draw)
        head = await services.store.head()
        for _ in range(30):
            start, end = sorted((some_time(draw), some_time(draw) + timedelta(seconds=1)))
            period = Period(start, end, draw.choice(ZONES))
            cut = draw.choice((head, head, draw.randrange(head), 32 * draw.randrange(1, 9) - draw.randrange(2)))
            expected = list(by_hand(postings, closes, period, cut))
            line = draw.choice((None, "opening", "late", "fees"))
            async with services.reader.snapshot() as snapshot:
                statement = await read_statement(snapshot, period, cut=cut)
                balances = await read_balances(snapshot, cut)
                scope = await find_window(snapshot, period, cut)
                journal = Journal(services.database, scope, None, await scope.sums(snapshot, None))
                listed, cursor = [], None
                while not listed or cursor:
                    listed.append(await list_postings(snapshot, PostingFilter(period, "ZAR", line, cut), 25, cursor))
                    cursor = listed[-1].next_cursor

            assert {part.currency for part in statement.data} == {row[2] for row in expected}
            for part in statement.data:
                for name in LINES:
                    net = sum(row[3] for row in expected if row[1:3] == (name, part.currency))
                    assert getattr(part, name) == (-net if name in DEDUCTED else net)
                assert part.closing == sum(row[3] for row in expected if row[2] == part.currency)

            held = sum(b.balance for b in balances.data if (b.account, b.currency) == ("provider:stripe", "JPY"))
            assert held == sum(row[4] for row in postings if row[0] <= cut and row[3] == "JPY")
            for check in statement.checks:
                own = [row[3] for row in expected if row[2] == check.currency and row[1] not in ("opening", "late")]
                assert check.postings == check.entries == sum(own)

            behind = [row for row in expected if row[2] == "ZAR" and (row[1] == line if line else row[1] != "opening")]
            shown = [(p.position, p.line, p.amount) for page in listed for p in page.data]
            assert sorted(shown) == sorted((row[0], row[1], abs(row[3])) for row in behind)
            assert sum(total.postings for total in listed[-1].totals) == len(behind)

            grain, debits = draw.choice(("day", "period", "posting")), Counter()
            for entry in [entry async for page in journal.pages(grain) for entry in page]:
                assert sum(debit for _, debit in entry.legs) == 0
                assert start.astimezone(period.zone).date() <= entry.date <= end.astimezone(period.zone).date()
                debits[entry.currency] += sum(debit for _, debit in entry.legs if debit > 0)
            assert debits == {total.currency: total.debits for total in statement.totals}
            lines_met.update(row[1] for row in expected)
    assert lines_met.keys() == {"opening", "late", "fees", "payouts", "other"}
