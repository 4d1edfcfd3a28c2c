"""The books."""

from api.http.routing import Call, Routes
from ledger.domain.access import Permission
from projections.balances.report import BalanceView, read_balances
from projections.reader import Page

routes = Routes("Books")
router = routes.router


@routes.query("/v1/balances", Permission.READ_ALL)
async def list_balances(call: Call) -> Page[BalanceView]:
    """Each account in each currency. A balance is debits less credits, and they sum to zero."""
    async with call.services.reader.snapshot() as snapshot:
        return await read_balances(snapshot)
