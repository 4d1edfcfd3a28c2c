"""What each endpoint has yet to take. Every change is one statement, so a frozen instance holds up no other."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text, func, select, text, update

from ledger.store.database import Database
from ledger.store.postgres import as_json
from ledger.store.records import Recorded
from ledger.store.schema import KNOWS_FORMAT
from ledger.store.tables import Moment, Name, events, metadata

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("id", Name, primary_key=True),
    Column("encrypted", Text, nullable=False),
    Column("locked_at", Moment),
    Column("position", BigInteger, nullable=False),
    Column("stopped", Boolean, nullable=False),
    Column("last_error", Text),
    Column("resting_until", Moment),
)

webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("endpoint_id", Name, ForeignKey(webhook_endpoints.c.id, ondelete="CASCADE"), primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("due_at", Moment),
    Index("webhook_deliveries_due", "endpoint_id", "due_at"),
)

LONGEST_REST_SECONDS = 3600
# A delivery is given up after this many. It gets as many again once its endpoint has taken another.
TRIES_A_ROUND = 11
_REVIVED_AT_ONCE = 1000

# A rest that is longer than any can be means that the clock has gone back.
_UNLESS_RESTING = f"""(
    SELECT id FROM webhook_endpoints WHERE id = :endpoint
        AND (resting_until BETWEEN now() AND now() + interval '{LONGEST_REST_SECONDS} seconds') IS NOT TRUE)"""
_LEASE = text(f"""
    SELECT * FROM lease_due_deliveries({_UNLESS_RESTING}, CAST(:types AS text[]), :most, :lease)
    WHERE {KNOWS_FORMAT}""")
_REVIVE = text(f"""
    UPDATE webhook_deliveries SET due_at = now(), failures = :failures
    WHERE endpoint_id = :endpoint AND position = ANY (ARRAY(
        SELECT position FROM webhook_deliveries
        WHERE endpoint_id = :endpoint AND due_at IS NULL AND failures = {TRIES_A_ROUND}
        LIMIT :most FOR UPDATE SKIP LOCKED))
    RETURNING position""")
_SETTLE = text("SELECT settle_deliveries(:endpoint, :tries, :cause, :gone)")
_RESEND = text("SELECT resend_deliveries(:endpoint, :from_position)")


class Delivery(NamedTuple):
    event: Recorded
    failures: int


class Try(NamedTuple):
    """With an `error`, the delivery is due again after `delay_seconds` or, given None, never."""

    position: int
    failures: int
    error: str | None = None
    delay_seconds: float | None = None


async def lease(
    database: Database, endpoint_id: str, types: Sequence[str], most: int, lease_seconds: float
) -> tuple[list[Delivery], bool]:
    """Up to `most` deliveries, and whether asking again at once may bring more."""
    wanted = {"endpoint": endpoint_id, "types": list(types), "most": most, "lease": timedelta(seconds=lease_seconds)}
    (leased,) = await database.run(_LEASE, wanted)
    failures = dict(zip(leased.positions, leased.failures, strict=True))
    query = select(events).where(events.c.position.in_(leased.positions)).order_by(events.c.position)
    rows = await database.run(query) if failures else []
    return [Delivery(Recorded._make(row), failures[row.position]) for row in rows], leased.more


async def settle(database: Database, endpoint_id: str, tries: Sequence[Try], gone: bool) -> None:
    """`gone` stops the endpoint until a resend."""
    ended = as_json([one._asdict() for one in tries])
    cause = next((one.error for one in reversed(tries) if one.error), None)
    await database.run(_SETTLE, {"endpoint": endpoint_id, "tries": ended, "cause": cause, "gone": gone})


async def rest(database: Database, endpoint_id: str, seconds: float) -> None:
    """No instance sends to the endpoint for this long. A later call replaces the wait."""
    until = func.now() + timedelta(seconds=min(seconds, LONGEST_REST_SECONDS))
    await database.run(
        update(webhook_endpoints).where(webhook_endpoints.c.id == endpoint_id).values(resting_until=until)
    )


async def revive(database: Database, endpoint_id: str) -> bool:
    """Begins the second round of those that were given up, and says whether there may be more."""
    wanted = {"endpoint": endpoint_id, "failures": TRIES_A_ROUND, "most": _REVIVED_AT_ONCE}
    return len(await database.run(_REVIVE, wanted)) == _REVIVED_AT_ONCE


async def probe(database: Database, endpoint_id: str) -> None:
    """Gives one that was given up its last try again, since no new event may come to show that the endpoint is back."""
    await database.run(_REVIVE, {"endpoint": endpoint_id, "failures": TRIES_A_ROUND - 1, "most": 1})


async def resend(database: Database, endpoint_id: str, from_position: int | None) -> None:
    await rest(database, endpoint_id, 0)
    await database.run(_RESEND, {"endpoint": endpoint_id, "from_position": from_position}, timeout_seconds=None)
