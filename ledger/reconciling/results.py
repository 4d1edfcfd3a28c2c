"""What reconciliations found. It is kept beside the log, as it cannot be worked out again from it."""

from collections.abc import Iterable
from datetime import datetime, timedelta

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

from ledger.reconciling.rules import OUTCOMES
from ledger.reconciling.views import FindingView, ReconciliationView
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
