"""The books as reports would show them, and the provider's own sums to hold them against."""

from collections import Counter

from ledger.books.postings import posted_at, postings_of
from ledger.reconciling.corrections import DatedPosting, ReportedPosting
from tests.simulation.rules import at_stripe, require

_ACCOUNTS = {
    "charge": "sales",
    "refund": "refunds",
    "refund_failure": "refunds",
    "dispute": "disputes",
    "dispute_reversal": "disputes",
}
_QUARTER_HOUR = 900


class ReportedBooks:
    def __init__(self, database):
        self.position = database.changes[-1].recorded.position
        self.rows = [
            ReportedPosting(
                None if after else recorded.stream,
                after and after.id,
                DatedPosting(posted_at(event, recorded.occurred_at, after), *posting),
            )
            for recorded, event, before, after, _ in database.changes
            for posting in postings_of(event, before, after)
        ]

    async def postings(self, start, end):
        yield [row for row in self.rows if start <= row.posting.at < end]

    async def sums(self, start, end):
        earlier, within = Counter(), Counter()
        for _, _, posting in self.rows:
            if posting.at < end:
                (earlier if posting.at < start else within)[posting.currency] += posting.inflow
        return earlier, within

    async def in_suspense(self, end):
        held = Counter()
        for stream, _, posting in self.rows:
            if posting.account == "suspense":
                held[stream.removeprefix("corrections:")] += posting.inflow
        return [source_id for source_id, net in held.items() if net]


def check_books_follow_the_entries(database, books):
    """By account and quarter hour, and so for every line of every day and month in any time zone."""
    gaps = Counter()
    for _, _, (at, account, inflow, currency, _) in ReportedBooks(database).rows:
        gaps[at.timestamp() // _QUARTER_HOUR, account, currency.lower()] += at_stripe(inflow, currency)
    for entry in books.all("balance_transaction"):
        time = entry["created"] // _QUARTER_HOUR
        gaps[time, _ACCOUNTS[entry["reporting_category"]], entry["currency"]] -= entry["amount"]
        gaps[time, "fees", entry["currency"]] += entry["fee"]
    wrong = {place: gap for place, gap in gaps.items() if gap}
    require(not wrong, "books", "the postings exceed the provider's entries by", wrong)
