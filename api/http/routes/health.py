"""For load balancers and supervisors. No key is needed."""

from fastapi import APIRouter, Request

from api.http.guards import services_of
from api.http.problems import documented
from ledger.domain.refusals import Code
from ledger.service.views import View

router = APIRouter(tags=["Health"])


class Health(View):
    status: str = "ok"


@router.get("/healthz", operation_id="check_alive")
async def check_alive() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz", operation_id="check_ready", responses=documented(Code.DATABASE_UNAVAILABLE, Code.UNKNOWN_EVENT))
async def check_ready(request: Request) -> Health:
    """The service can store commands."""
    await services_of(request).store.require_writable()
    return Health()
