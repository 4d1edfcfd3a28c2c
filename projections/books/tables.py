"""Every posting, and their sums by day and by stretch of the log."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, Numeric, SmallInteger, Table, literal_column

from ledger.books.postings import PROVIDER_ACCOUNT, Posting, posted_at, postings_of
from ledger.domain.events.books import BalanceEntryRecorded, PostingCorrected
from ledger.store.tables import Moment, Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, adding, always_new, metadata

# Positions to a block. A report reads the sums of whole blocks and days, and postings only where it cuts one.
BLOCK = 8192

postings = Table(
    "postings",
    metadata,
    Column("position", BigInteger, primary_key=True),
    Column("occurred_at", Moment, nullable=False),
    Column("inflow", BigInteger, nullable=False),
    Column("number", SmallInteger, primary_key=True),
    Column("account", Name, nullable=False),
    Column("currency", Name, nullable=False),
    Column("charge_id", Name),
    Column("provider_id", Name),
    Column("stream", Name),  # its event's, unless that is a charge's own
)

posting_sums = Table(
    "posting_sums",
    metadata,
    Column("day", Moment, primary_key=True),  # its first moment, in UTC
    Column("block", BigInteger, primary_key=True),
    Column("postings", Integer, nullable=False),
    Column("account", Name, primary_key=True),
    Column("currency", Name, primary_key=True),
    Column("inflows", Numeric, nullable=False),
    Column("outflows", Numeric, nullable=False),
)


# The provider's entries at their net amounts, which no posting is made from. A statement is checked against them.
entries = Table(
    "entries",
    metadata,
    Column("position", BigInteger, primary_key=True),
    Column("occurred_at", Moment, nullable=False),
    Column("inflow", BigInteger, nullable=False),
    Column("account", Name, nullable=False),
    Column("currency", Name, nullable=False),
)
entry_sums = posting_sums.to_metadata(metadata, name="entry_sums")

Index("postings_by_time", postings.c.occurred_at)
# Sales and fees are nearly all of them, and are found as quickly by time.
_IS_RARE = (postings.c.account != "sales") & (postings.c.account != "fees")
Index("postings_by_account", postings.c.account, postings.c.currency, postings.c.occurred_at, postgresql_where=_IS_RARE)
IS_FEE_OF_CHARGE = (postings.c.account == literal_column("'fees'")) & postings.c.charge_id.is_not(None)
Index("fees_by_charge", postings.c.charge_id, postgresql_where=IS_FEE_OF_CHARGE)
Index("entries_by_time", entries.c.occurred_at)


def day_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    made = _with_sums((change, postings_of(change.event, change.before, change.after)) for change in changes)
    listed = _with_sums(
        (change, [Posting(PROVIDER_ACCOUNT, entry.amount - entry.fee, entry.currency)])
        for change in changes
        if isinstance(entry := change.event, BalanceEntryRecorded)
    )
    return dict(zip((postings, posting_sums, entries, entry_sums), (*made, *listed), strict=True))


def _with_sums(changes: Iterable[tuple[Change, Sequence[Posting]]]) -> tuple[Rows, Rows]:
    new_postings: Rows = []
    sums: dict[tuple[Any, ...], dict[str, Any]] = {}
    for change, made in changes:
        if not made:
            continue
        position = change.recorded.position
        occurred_at, charge_id, provider_id = _origin(change)
        for number, (account, inflow, currency) in enumerate(made):
            new_postings.append(
                {
                    "position": position,
                    "occurred_at": occurred_at,
                    "inflow": inflow,
                    "number": number,
                    "account": account,
                    "currency": currency,
                    "charge_id": charge_id,
                    "provider_id": provider_id,
                    "stream": None if change.after else change.recorded.stream,
                }
            )
            key = (occurred_at.astimezone(UTC).date(), position // BLOCK, account, currency)
            if (cell := sums.get(key)) is None:
                cell = sums[key] = {"day": day_of(occurred_at), "block": key[1], "account": account}
                cell |= {"currency": currency, "postings": 0, "inflows": 0, "outflows": 0}
            cell["postings"] += 1
            cell["inflows" if inflow > 0 else "outflows"] += abs(inflow)
    return new_postings, list(sums.values())


def _origin(change: Change) -> tuple[datetime, str | None, str | None]:
    """When the money moved, its charge, and the provider's object."""
    event, charge = change.event, change.after
    occurred_at = posted_at(event, change.recorded.occurred_at, charge)
    if isinstance(event, PostingCorrected):
        return occurred_at, event.charge_id, event.source_id
    if isinstance(event, BalanceEntryRecorded):
        return occurred_at, event.charge_id, event.entry_id
    if charge is None:
        return occurred_at, None, None
    facts = vars(event)
    part_id = facts.get("provider_refund_id") or facts.get("dispute_id")
    return occurred_at, charge.id, part_id or charge.provider_charge_id


_ADDING = adding("postings", "inflows", "outflows")
PROJECTION = Projection({postings: always_new, posting_sums: _ADDING, entries: always_new, entry_sums: _ADDING}, _rows)
