"""Reading the results of reconciliations, a page at a time."""

from pydantic import Field
from sqlalchemy import select

from ledger.domain.refusals import not_found
from ledger.domain.text import is_storable
from ledger.reconciling.results import reconciliation_rows, reconciliations
from ledger.reconciling.rules import OUTCOMES, Outcome
from ledger.reconciling.views import FindingView, ReconciliationView
from ledger.store.database import Database
from projections.engine.paging import read_page
from projections.engine.reader import Page

_r, _row = reconciliations.c, reconciliation_rows.c


class ReconciliationPage(ReconciliationView, Page[FindingView]):
    rows_kept: bool = Field(description="False once later runs have displaced this one's rows.")


async def last_reconciliation(database: Database) -> ReconciliationView | None:
    return next(iter((await list_reconciliations(database, 1)).data), None)


async def list_reconciliations(database: Database, limit: int, cursor: str | None = None) -> Page[ReconciliationView]:
    query = select(_r.report, _r.finished_at, _r.id).where(_r.finished_at.is_not(None))
    rows, next_cursor = await read_page(database.run, query, (_r.finished_at, _r.id), limit, cursor)
    views = [ReconciliationView.model_validate_json(row.report) for row in rows]
    return Page[ReconciliationView](data=views, next_cursor=next_cursor, position=views[0].position if views else 0)


async def read_reconciliation(
    database: Database, run_id: str, outcome: Outcome | None, limit: int, cursor: str | None = None
) -> ReconciliationPage:
    """Its rows come differences first."""
    finished = select(_r.report, _r.has_rows).where(_r.id == run_id, _r.report.is_not(None))
    if not is_storable(run_id) or not (found := await database.run(finished)):
        raise not_found("reconciliation")
    query = select(reconciliation_rows).where(_row.reconciliation_id == run_id)
    if outcome:
        query = query.where(_row.rank == OUTCOMES.index(outcome))
    rows, next_cursor = await read_page(database.run, query, (_row.rank, _row.number), limit, cursor, descending=False)
    return ReconciliationPage(
        **vars(ReconciliationView.model_validate_json(found[0].report)),
        data=[FindingView.model_validate_json(row.finding) for row in rows],
        next_cursor=next_cursor,
        rows_kept=found[0].has_rows,
    )
