"""What each endpoint has yet to take. Every change is one statement, so a frozen instance holds up no other."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text, select, text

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

_LEASE = text(
    f"SELECT * FROM lease_due_deliveries(:endpoint, CAST(:types AS text[]), :most, :lease) WHERE {KNOWS_FORMAT}"
)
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


async def resend(database: Database, endpoint_id: str, from_position: int | None) -> None:
    await database.run(_RESEND, {"endpoint": endpoint_id, "from_position": from_position}, timeout_seconds=None)
