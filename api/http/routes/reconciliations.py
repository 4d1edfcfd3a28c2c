"""The results of holding the ledger against the provider's lists."""

from api.http.guards import Call, Routes
from api.http.parameters import Cursor, Limit
from ledger.access.rules import Permission
from ledger.reconciling.rules import Outcome
from ledger.reconciling.views import ReconciliationView
from projections.books import reconciliations
from projections.books.reconciliations import ReconciliationPage
from projections.engine.reader import DEFAULT_LIMIT, Page

routes = Routes("Books")


@routes.query("/v1/reconciliations", Permission.READ_ALL)
async def list_reconciliations(
    call: Call, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Page[ReconciliationView]:
    """Finished reconciliations, scheduled or run by hand, newest first."""
    return await reconciliations.list_reconciliations(call.services.database, limit, cursor)


@routes.query("/v1/reconciliations/{reconciliation_id}", Permission.READ_ALL)
async def get_reconciliation(
    call: Call,
    reconciliation_id: str,
    outcome: Outcome | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> ReconciliationPage:
    """One reconciliation with its rows, differences first."""
    return await reconciliations.read_reconciliation(call.services.database, reconciliation_id, outcome, limit, cursor)
