"""Every posting, and each account's running totals."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Numeric, SmallInteger, Table

from ledger.store.tables import Moment, Name
from projections.balances.postings import postings_of
from projections.changes import Change
from projections.projection import Lookup, Projection, Rows, adding, always_new, metadata

postings = Table(
    "postings",
    metadata,
    Column("position", BigInteger, primary_key=True),
    Column("occurred_at", Moment, nullable=False),
    Column("amount", BigInteger, nullable=False),
    Column("line", SmallInteger, primary_key=True),
    Column("debit", Name, nullable=False),
    Column("credit", Name, nullable=False),
    Column("currency", Name, nullable=False),
    Column("charge_id", Name),
)

balances = Table(
    "balances",
    metadata,
    Column("account", Name, primary_key=True),
    Column("currency", Name, primary_key=True),
    Column("debits", Numeric, nullable=False),
    Column("credits", Numeric, nullable=False),
)


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    new_postings: Rows = []
    totals: dict[tuple[str, str], dict[str, Any]] = {}
    for change in changes:
        for line, posting in enumerate(postings_of(change)):
            where = {
                "position": change.recorded.position,
                "line": line,
                "occurred_at": change.recorded.occurred_at,
            }
            new_postings.append(posting._asdict() | where | {"charge_id": change.after and change.after.id})
            for account, side in ((posting.debit, "debits"), (posting.credit, "credits")):
                nothing = {"account": account, "currency": posting.currency, "debits": 0, "credits": 0}
                totals.setdefault((account, posting.currency), nothing)[side] += posting.amount
    return {postings: new_postings, balances: list(totals.values())}


PROJECTION = Projection({postings: always_new, balances: adding("debits", "credits")}, _rows)
