"""The FastAPI application and its OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from api.http.problems import Problem, answer_error
from api.http.request_log import RequestLog
from api.http.routes import (
    audit,
    batches,
    books,
    charges,
    cleanups,
    console,
    controls,
    duplicates,
    erasures,
    events,
    health,
    metrics,
    reconciliations,
    references,
    reviews,
    sandbox,
    search,
    stripe_webhook,
)
from api.wiring import Services
from ledger.domain.events.base import EVENT_CLASSES
from ledger.domain.refusals import Refusal

_DESCRIPTION = """
Charges each order once, whatever crashes, times out or is retried.

Use one `reference` for each order and one `Idempotency-Key` for each press of the button, and read the outcome
at `Location`. Amounts are integers in ISO 4217 minor units. The `data` of each event in the log is described by
the schema named `Event.` and its type.
"""

# Routes are tried in order, so the busiest go first.
_WITH_KEY = (
    charges,
    audit,
    batches,
    books,
    cleanups,
    controls,
    duplicates,
    erasures,
    events,
    metrics,
    reconciliations,
    references,
    reviews,
    sandbox,
    search,
)
_WITHOUT_KEY = (health, stripe_webhook, console)


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _complete(super().openapi())
        return super().openapi()


def make_app(services: Services) -> FastAPI:
    app = Application(
        title="Onceledger",
        version=version("onceledger"),
        description=_DESCRIPTION,
        redoc_url=None,
        redirect_slashes=False,
        # Left on, it reads the environment on every request, and its spans would carry callers' text.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys((Refusal, RequestValidationError, HTTPException), answer_error),
    )
    app.state.services = services
    app.add_middleware(RequestLog)
    # `include_router` would build each route a second time.
    for router in (*(module.routes.router for module in _WITH_KEY), *(module.router for module in _WITHOUT_KEY)):
        app.router.routes.extend(router.routes)
    return app


def _complete(document: dict[str, Any]) -> None:
    schemas = document["components"]["schemas"]
    extra: dict[str, type[BaseModel]] = {f"Event.{name}": event for (name, _), event in EVENT_CLASSES.items()}
    extra["Problem"] = Problem
    for name, model in extra.items():
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs", {}) | schemas | {name: schema}
    document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    # FastAPI promises 422 for an invalid request. Here that is 400, and 422 means only a reused key.
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        if "application/json" in operation["responses"].get("422", {}).get("content", {}):
            del operation["responses"]["422"]
