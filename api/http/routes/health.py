"""For load balancers and supervisors. No key is needed."""

from fastapi import APIRouter, Request
from sqlalchemy import text

from api.http.guards import services_of
from api.http.problems import documented
from ledger.domain.refusals import Code
from ledger.service.views import View
from ledger.store.schema import KNOWS_FORMAT

router = APIRouter(tags=["Health"])

# Writes nothing, but is refused wherever an append would be.
_COULD_WRITE = text(f"WITH nothing AS (DELETE FROM work WHERE false) SELECT {KNOWS_FORMAT}")


class Health(View):
    status: str = "ok"


@router.get("/healthz", operation_id="check_alive")
async def check_alive() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz", operation_id="check_ready", responses=documented(Code.DATABASE_UNAVAILABLE, Code.UNKNOWN_EVENT))
async def check_ready(request: Request) -> Health:
    """The service can take commands."""
    await services_of(request).database.run(_COULD_WRITE, timeout_seconds=2)
    return Health()
