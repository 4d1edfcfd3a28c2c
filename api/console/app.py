"""The console as a FastAPI application: its pages, its files, its error pages, and the headers on all of them."""

from contextlib import suppress

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.console.guards import CanRead, console_router
from api.console.pages import (
    books,
    charge,
    charge_actions,
    cleanups,
    controls,
    duplicates,
    guard,
    lists,
    log,
    month_end,
    overview,
    signing_in,
)
from api.console.rendering import render, render_plain
from api.console.request import redirect
from api.console.sessions import HOME
from api.http.problems import status_of
from ledger.domain.refusals import Code, Refusal

logger = structlog.get_logger()

_PAGES = (
    overview,
    lists,
    charge,
    charge_actions,
    duplicates,
    cleanups,
    controls,
    guard,
    books,
    month_end,
    log,
    signing_in,
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry={"tracing": False, "metrics": False, "logs": False})
_last_resort = console_router()


@app.get("/")
@app.get(f"{HOME}/")
async def home() -> Response:
    return redirect()


@_last_resort.get("/{rest:path}")
async def no_such_page(console: CanRead) -> Response:
    raise Refusal(Code.NOT_FOUND, "The console has no such page. Search above, or choose one from the menu.")


@app.exception_handler(Refusal)
async def show_refusal(request: Request, refusal: Refusal) -> Response:
    console, show_form = getattr(request.state, "console", None), getattr(request.state, "show_form", None)
    if console and refusal.code is not Code.DATABASE_UNAVAILABLE:
        request.scope["refusal"] = console.refusal = refusal
        if show_form and refusal.code not in (Code.FORBIDDEN, Code.NOT_FOUND):
            with suppress(Refusal):
                form: Response = await show_form(console, **request.path_params)
                return form
        with suppress(Refusal):
            return await render(console, "refused.html")
    return _failure_page(request.scope, refusal)


def _failure_page(scope: Scope, refusal: Refusal) -> Response:
    """It needs no database, which may be the very thing that failed."""
    scope["refusal"] = refusal
    return render_plain("failure.html", status_of(refusal.code), refusal=refusal)


def _explaining_errors(app: ASGIApp) -> ASGIApp:
    """Starlette's handler for `Exception` would raise the error again, which closes the connection."""

    async def explaining(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Exception:
            logger.exception("request_failed")
            refusal = Refusal(Code.INTERNAL_ERROR, "The service's log has the details.")
            await _failure_page(scope, refusal)(scope, receive, send)

    return explaining


app.add_middleware(_explaining_errors)
app.mount(f"{HOME}/static", StaticFiles(packages=[("api.console", "static")]))
for _router in (*(page.router for page in _PAGES), _last_resort):
    app.include_router(_router)


async def console(scope: Scope, receive: Receive, send: Send) -> None:
    """The way in from the API's application, whose services it uses."""

    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        await send(message)

    scope["state"], scope["path_params"] = {"services": scope["app"].state.services}, {}
    await app(scope, receive, with_headers)
