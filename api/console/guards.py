"""How pages and actions are declared, and what comes before each: the session, the role, the CSRF check."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from hmac import compare_digest
from typing import TypeVar
from urllib.parse import quote

import structlog
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from api.console.rendering import render, render_plain
from api.console.request import ConsolePage, ConsoleRequest, link
from api.console.searches import hide_addresses, reveal_addresses, shows_address
from api.console.sessions import HOME, cookie_name, csrf_token, session_key
from api.http.guards import MAX_BODY_BYTES, read_body, require, services_of
from ledger.access.rules import Permission
from ledger.domain.refusals import Code, Refusal

logger = structlog.get_logger()

# Each takes the visit and its path's parameters. Text is a URL to go to next.
PageHandler = Callable[..., Awaitable[ConsolePage | Response | str]]
Declared = TypeVar("Declared", bound=PageHandler)
Endpoint = Callable[[Request], Awaitable[Response]]

_FOREIGN_FORM = "This form did not come from this console session, and nothing was done. Open the page again."


class Pages:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def page(self, path: str) -> Callable[[Declared], Declared]:
        def declare(show: Declared) -> Declared:
            self.public(path, "GET")(_signed_in(show, Permission.READ_ALL))
            return show

        return declare

    def action(
        self, path: str, permission: Permission, form: PageHandler | None = None
    ) -> Callable[[Declared], Declared]:
        """A GET shows `form`, which asks for confirmation. A refused POST shows it again, with what was typed."""

        def declare(act: Declared) -> Declared:
            self.public(path, "POST")(_signed_in(act, permission, form))
            if form:
                self.public(path, "GET")(_signed_in(form, permission))
            return act

        return declare

    def search_form(self, path: str) -> None:
        """The page's form is sent by POST, and leads to a URL that holds no address."""

        async def search(visit: ConsoleRequest) -> str:
            return _url_without_addresses(visit.request, visit.form)

        self.action(path, Permission.READ_ALL)(search)

    def public(self, path: str, method: str) -> Callable[[Endpoint], Endpoint]:
        def declare(endpoint: Endpoint) -> Endpoint:
            self.routes.append(Route(HOME + path, _explaining_failures(endpoint), methods=[method]))
            return endpoint

        return declare


async def read_form(request: Request) -> QueryParams:
    """Refuses one that the browser says another site sent."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        foreign = site not in ("same-origin", "none")
    else:
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    if foreign:
        raise Refusal(Code.FORBIDDEN, _FOREIGN_FORM)
    return QueryParams(await read_body(request, MAX_BODY_BYTES))


def _explaining_failures(endpoint: Endpoint) -> Endpoint:
    """These pages need no database, which may be the very thing that failed."""

    async def explaining(request: Request) -> Response:
        try:
            return await endpoint(request)
        except Refusal as refused:
            refusal = refused
        except Exception:
            logger.exception("request_failed")
            refusal = Refusal(Code.INTERNAL_ERROR, "The service's log has the details.")
        request.scope["refusal"] = refusal
        return render_plain(ConsolePage("failure.html", refusal=refusal), refusal.code.status)

    return explaining


def _signed_in(handler: PageHandler, permission: Permission, form: PageHandler | None = None) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        services = services_of(request)
        session = request.cookies.get(cookie_name(services))
        if not session or not (key := await session_key(services, session)):
            return RedirectResponse(_sign_in_url(request), 303)
        request.scope["actor"] = key.name
        visit = ConsoleRequest(request, services, key, csrf_token(session))
        try:
            require(key, permission)
            if request.method != "POST" and shows_address(request.query_params):
                return RedirectResponse(_url_without_addresses(request, request.query_params), 303)
            visit.query = reveal_addresses(request.query_params, session)
            if request.method == "POST":
                visit.form = await read_form(request)
                if not compare_digest(visit.form.get("csrf", "").encode(), visit.csrf.encode()):
                    raise Refusal(Code.FORBIDDEN, _FOREIGN_FORM)
            return await _answer(visit, await handler(visit, **request.path_params))
        except Refusal as refusal:
            if refusal.code is Code.DATABASE_UNAVAILABLE:
                raise
            request.scope["refusal"] = refusal
            return await render(visit, await _refused_page(visit, refusal, form), refusal)

    return endpoint


async def _answer(visit: ConsoleRequest, outcome: ConsolePage | Response | str) -> Response:
    if isinstance(outcome, ConsolePage):
        return await render(visit, outcome)
    return RedirectResponse(outcome, 303) if isinstance(outcome, str) else outcome


async def _refused_page(visit: ConsoleRequest, refusal: Refusal, form: PageHandler | None) -> ConsolePage:
    if form and visit.form and refusal.code not in (Code.FORBIDDEN, Code.NOT_FOUND):
        with suppress(Refusal):
            if isinstance(again := await form(visit, **visit.request.path_params), ConsolePage):
                return again
    return ConsolePage("refused.html")


def _url_without_addresses(request: Request, query: QueryParams) -> str:
    return _url(request, hide_addresses(query, request.cookies[cookie_name(services_of(request))]))


def _url(request: Request, query: QueryParams | None) -> str:
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def _sign_in_url(request: Request) -> str:
    """It leads back to the page. A form is never sent again by itself."""
    if request.method == "POST":
        return link("/sign-in", unsent=1)
    page = _url(request, None if shows_address(request.query_params) else request.query_params)
    return link("/sign-in", next=None if page == HOME else page)
