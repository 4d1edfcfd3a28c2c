"""The FastAPI application."""

from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from api.http.direct import DirectCommand
from api.http.openapi import document_of
from api.http.problems import answer_error
from api.http.request_log import RequestLog
from api.http.routes import (
    audit,
    batches,
    books,
    charges,
    cleanups,
    console,
    controls,
    customers,
    duplicates,
    erasures,
    events,
    health,
    lists,
    metrics,
    reconciliations,
    references,
    reviews,
    sandbox,
    stripe_webhook,
)
from api.wiring import Services
from ledger.domain.refusals import Refusal

_DESCRIPTION = """
Charges each order once, whatever crashes, times out or is retried.

Use one `reference` for each order and one `Idempotency-Key` for each press of the button, and read the outcome
at `Location`. Amounts are integers in ISO 4217 minor units. An event's `type` decides its `data`.
A later release may add fields, error codes and types of event.
"""

# Routes are tried in order, so the busiest go first.
_WITH_KEY = (
    charges,
    audit,
    batches,
    books,
    cleanups,
    controls,
    customers,
    duplicates,
    erasures,
    events,
    lists,
    metrics,
    reconciliations,
    references,
    reviews,
    sandbox,
)
_WITHOUT_KEY = (health, stripe_webhook, console)


def make_app(services: Services) -> FastAPI:
    app = FastAPIOffline(
        title="Onceledger",
        version=version("onceledger"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        # Left on, it reads the environment on every request, and its spans would carry callers' text.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys((Refusal, RequestValidationError, HTTPException), answer_error),
    )
    app.openapi = partial(document_of, app)  # type: ignore[method-assign]
    app.state.services = services
    app.add_middleware(DirectCommand, charges.routes.named("create_charge"))
    app.add_middleware(RequestLog)
    # `include_router` would build each route a second time.
    for router in (*(module.routes.router for module in _WITH_KEY), *(module.router for module in _WITHOUT_KEY)):
        app.router.routes.extend(router.routes)
    return app
