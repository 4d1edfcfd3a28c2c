"""The console as an ASGI application: its pages, its files, and the headers on all of them."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from api.console import pages
from api.console.assets import ASSETS
from api.console.guards import Pages
from api.console.request import ConsolePage, ConsoleRequest
from api.console.sessions import HOME
from api.discovery import modules_of
from ledger.domain.refusals import Code, Refusal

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

_last_resort = Pages()


@_last_resort.page("/{rest:path}")
async def _no_such_page(visit: ConsoleRequest, rest: str) -> ConsolePage:
    raise Refusal(Code.NOT_FOUND, "The console has no such page. Search above, or choose one from the menu.")


async def _home(_: Request) -> Response:
    return RedirectResponse(HOME, 303)


_router = Router(
    [
        Route("/", _home),
        Route(f"{HOME}/", _home),
        *(Route(asset.path, asset.serve) for asset in ASSETS.values()),
        *(route for module in modules_of(pages) for route in module.pages.routes),
        *_last_resort.routes,
    ],
    redirect_slashes=False,
)


async def console(scope: Scope, receive: Receive, send: Send) -> None:
    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    scope["path_params"] = {}
    await _router(scope, receive, with_headers)
