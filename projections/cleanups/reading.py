"""How cleanups stand."""

from itertools import groupby

from sqlalchemy import ColumnElement, select

from ledger.cleanups.rules import CLEANUP_PREFIX, Cleanup, follow
from ledger.cleanups.streams import CLEANUPS, load_apologies, load_cleanup
from ledger.cleanups.views import Aftermath, CleanupSummary, CleanupView, Outcome, cleanup_summary, cleanup_view
from ledger.domain.events.cleanups import CleanupApplied, CleanupCanceled, CleanupFinished, CleanupPlanned
from ledger.payments.streams import PAYMENTS
from ledger.store.database import Database
from ledger.store.payers import addresses_of
from ledger.store.records import Recorded
from ledger.store.tables import events, work
from projections.charges.table import charges
from projections.engine.paging import bad_cursor, read_page
from projections.engine.reader import DEFAULT_LIMIT, Page, Reader

_MILESTONES = [kind.stored_as[0] for kind in (CleanupPlanned, CleanupApplied, CleanupCanceled, CleanupFinished)]


async def read_cleanup(
    reader: Reader,
    cleanup_id: str,
    can_mail: bool,
    limit: int,
    cursor: str | None = None,
    only: Outcome | None = None,
) -> CleanupView:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise bad_cursor()
    cleanup = await load_cleanup(reader.store, cleanup_id)
    handed_back = await _show_late_failures(reader, cleanup) if cleanup.at("refunded") else set()
    aftermath = Aftermath(handed_back, await _still_owed(reader, cleanup))
    tokens = (each.payer for item in cleanup.items.values() for each in (item, item.duplicate, item.kept))
    emails = await addresses_of(reader.store.database.run, tokens)
    apologies = await load_apologies(reader.store, cleanup_id)
    return cleanup_view(cleanup, apologies, can_mail, emails, int(cursor or 0), limit, aftermath, only)


async def list_cleanups(reader: Reader, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[CleanupSummary]:
    """Newest first. It reads no plan's items."""
    database, e = reader.store.database, events.c
    position = await reader.store.head()
    plans = select(e.recorded_at, e.stream).where(_is_cleanup(e.stream), e.version == 1)
    rows, next_cursor = await read_page(database.run, plans, (e.recorded_at, e.stream), limit, cursor)
    streams = [row.stream for row in rows]
    milestones = select(events).where(e.stream.in_(streams), e.type.in_(_MILESTONES))
    history = await database.run(milestones.order_by(e.stream, e.version))
    found = {
        stream: CLEANUPS.fold(None, own) for stream, own in groupby(map(Recorded._make, history), lambda r: r.stream)
    }
    return Page[CleanupSummary](
        data=[cleanup_summary(cleanup) for stream in streams if (cleanup := found[stream])],
        next_cursor=next_cursor,
        position=position,
    )


async def running_cleanups(database: Database) -> list[str]:
    rows = await database.run(select(work.c.subject).where(_is_cleanup(work.c.subject)).order_by(work.c.subject))
    return [row.subject.removeprefix(CLEANUP_PREFIX) for row in rows]


async def _show_late_failures(reader: Reader, cleanup: Cleanup) -> set[str]:
    """A bank can hand a refund back at any time, even weeks later. The table says which charges to look at."""
    refunded = [item.duplicate.id for item in cleanup.at("refunded")]
    query = select(charges.c.id, charges.c.stream).where(charges.c.id.in_(refunded), charges.c.amount_left > 0)
    async with reader.snapshot() as snapshot:
        rows = await snapshot.rows(query)
    payments = await PAYMENTS.load_many(reader.store, (row.stream for row in rows))
    for row in rows:
        cleanup.results[row.id] = follow(cleanup.results[row.id], payments[row.stream].charge(row.id))
    return {row.id for row in rows if cleanup.results[row.id].stage == "failed"}


async def _still_owed(reader: Reader, cleanup: Cleanup) -> dict[str, int]:
    """A failed refund leaves nothing owed if either charge has gone back some other way."""
    failed = cleanup.at("failed")
    streams = (named.stream for item in failed for named in (item.duplicate, item.kept))
    payments = await PAYMENTS.load_many(reader.store, streams)
    owed: dict[str, int] = {}
    shortfalls: dict[str, int] = {}  # what each kept charge no longer pays, and so a duplicate must
    for item in failed:
        duplicate, kept = (payments[named.stream].charge(named.id) for named in (item.duplicate, item.kept))
        short = shortfalls.get(kept.id, (kept.amount_captured or duplicate.amount_captured) - kept.amount_left)
        owed[duplicate.id] = max(duplicate.amount_left - short, 0)
        shortfalls[kept.id] = max(short - duplicate.amount_left, 0)
    return owed


def _is_cleanup(stream: ColumnElement[str]) -> ColumnElement[bool]:
    """As a range, which an index can serve: a semicolon is the character after a colon."""
    return (stream > CLEANUP_PREFIX) & (stream < CLEANUP_PREFIX[:-1] + ";")
