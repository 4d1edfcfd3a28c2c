"""What reconciliations found. It is kept beside the log, as it cannot be worked out again from it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from pydantic import ConfigDict, Field
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Index,
    Integer,
    SmallInteger,
    Table,
    Text,
    cast,
    delete,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from ledger.reconciling.rules import OUTCOMES, FindingKind, Outcome, Side
from ledger.service.views import View
from ledger.store.database import Database
from ledger.store.postgres import as_json
from ledger.store.tables import Moment, Name, metadata

# How many runs keep their rows. An hourly schedule would otherwise store each charge dozens of times over.
_SCHEDULED_WITH_ROWS = 3
_MANUAL_WITH_ROWS = 20
# The summary of any other run stays, as the record of which periods were checked.
_FRUITLESS_KEPT_FOR = timedelta(days=30)

reconciliations = Table(
    "reconciliations",
    metadata,
    Column("id", Name, primary_key=True),
    Column("started_at", Moment, nullable=False),
    Column("finished_at", Moment),
    Column("scheduled", Boolean, nullable=False),
    Column("has_rows", Boolean, nullable=False),
    Column("report", Text),
    Index("reconciliations_with_rows", "started_at", postgresql_where=text("has_rows")),
    Index("reconciliations_by_time", "finished_at", "id"),
)


reconciliation_rows = Table(
    "reconciliation_rows",
    metadata,
    Column("reconciliation_id", Name, primary_key=True),
    Column("rank", SmallInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("finding", Text, nullable=False),
)


_ADD_ROWS = text("""
    INSERT INTO reconciliation_rows (reconciliation_id, rank, number, finding)
    SELECT :id, r.* FROM json_to_recordset(CAST(:rows AS json)) AS r(rank smallint, number integer, finding text)""")
_r, _row = reconciliations.c, reconciliation_rows.c


class FindingView(View):
    outcome: Outcome
    kind: FindingKind
    provider_id: str | None
    charge: str | None
    reference: str | None
    ours: Side | None
    theirs: Side | None
    occurred_at: datetime | None
    adopted: bool = Field(description="True if this run recorded it, or news of it.")
    provider_payment_id: str | None = Field(None, description="The provider's payment that it belongs to.")
    provider_url: str | None = Field(None, description="Its page in the provider's dashboard.")
    detail: str | None = None


class FindingTotal(View):
    outcome: Outcome
    kind: FindingKind
    currency: str
    count: int
    ours: int
    theirs: int


class MovementView(View):
    """The net of the period's postings on the provider's account, and of the provider's own entries."""

    currency: str
    ours: int
    theirs: int


class ProviderBalanceView(View):
    """What the books and the provider held at the period's end, available and pending together."""

    currency: str
    ours: int
    theirs: int
    checked: bool = Field(description="False until the books have an opening balance, or the account's whole history.")


class ReconciliationView(View):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: str
    status: Literal["agrees", "incomplete", "differs", "failed"] = Field(
        description="`incomplete` has no differences, but something is not booked yet or is still under way, "
        "or the books lack earlier history, or their balance is not the provider's and could not be judged."
    )
    summary: str
    start: datetime = Field(alias="from")
    end: datetime = Field(alias="to")
    adopt: bool = Field(description="Whether other code's payments were to be recorded.")
    actor: str
    started_at: datetime
    finished_at: datetime
    position: int = Field(description="The end of the log when the run finished.")
    differences: int
    adopted: int
    counts: dict[Outcome, int]
    totals: list[FindingTotal]
    books_position: int | None = Field(None, description="The postings up to here were checked. Null if none were.")
    movements: list[MovementView] = Field(default_factory=list)
    with_balance: bool = Field(True, description="Whether the provider's balance was asked for.")
    balances: list[ProviderBalanceView] = Field(
        default_factory=list, description="Empty if the balance was not asked for, or the key may not read it."
    )
    lacks_history: list[str] = Field(
        default_factory=list,
        description="Currencies in which the provider has earlier entries that neither a run nor an opening balance "
        "covers, unless the balance ties all the same. A close then needs a reason.",
    )


async def begin_reconciliation(database: Database, run_id: str, started_at: datetime, scheduled: bool) -> None:
    await database.run(
        insert(reconciliations).values(id=run_id, started_at=started_at, scheduled=scheduled, has_rows=True)
    )


async def add_findings(database: Database, run_id: str, first_number: int, findings: Iterable[FindingView]) -> None:
    rows = [
        {"rank": OUTCOMES.index(finding.outcome), "number": number, "finding": finding.model_dump_json()}
        for number, finding in enumerate(findings, first_number)
    ]
    await database.run(_ADD_ROWS, {"id": run_id, "rows": as_json(rows)})


async def finish_reconciliation(database: Database, view: ReconciliationView, scheduled: bool) -> None:
    finished = {"finished_at": view.finished_at, "report": view.model_dump_json()}
    await database.run(update(reconciliations).where(_r.id == view.id).values(finished))
    # One that is still going keeps its rows. After a day, it is taken to have been killed.
    is_over = _r.finished_at.is_not(None) | (_r.started_at < view.finished_at - timedelta(days=1))
    old = select(_r.id).where(_r.has_rows, _r.scheduled == scheduled, is_over).order_by(_r.started_at.desc())
    for (run_id,) in await database.run(old.offset(_SCHEDULED_WITH_ROWS if scheduled else _MANUAL_WITH_ROWS)):
        if run_id != view.id:
            await database.run(delete(reconciliation_rows).where(_row.reconciliation_id == run_id), timeout_seconds=600)
            await database.run(update(reconciliations).where(_r.id == run_id).values(has_rows=False))
    is_fruitless = _r.report.is_(None) | (cast(_r.report, JSON)["status"].as_string() == "failed")
    is_old = _r.started_at < view.started_at - _FRUITLESS_KEPT_FOR
    await database.run(delete(reconciliations).where(is_old, ~_r.has_rows, is_fruitless))
