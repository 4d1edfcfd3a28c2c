"""What comes before each page and action: a bound on the body, the session, the CSRF check and the role."""

from collections.abc import Awaitable, Callable, Coroutine
from hmac import compare_digest
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.datastructures import QueryParams
from fastapi.routing import APIRoute
from starlette.types import Message

from api.console.request import ConsoleRequest, link, redirect_to
from api.console.searches import hide_addresses, reveal_addresses, shows_address
from api.console.sessions import HOME, cookie_name, session_key
from api.http.bodies import MAX_BODY_BYTES, read_body
from api.http.guards import require
from api.wiring import Services
from ledger.access.rules import Permission
from ledger.domain.refusals import Code, Refusal

_FOREIGN_FORM = "This form did not come from this console session, and nothing was done. Open the page again."


class _BoundedRoute(APIRoute):
    """FastAPI alone would read a body of any size."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            body = await read_body(request, MAX_BODY_BYTES)

            async def receive() -> Message:
                return {"type": "http.request", "body": body}

            return await handle(Request(request.scope, receive))

        return bounded


def console_router(public: bool = False) -> APIRouter:
    return APIRouter(prefix=HOME, route_class=_BoundedRoute, dependencies=[] if public else [Depends(_check_csrf)])


def services_of(request: Request) -> Services:
    services: Services = request.state.services
    return services


async def _sent_form(request: Request) -> QueryParams:
    """Empty for a GET. Refuses one that the browser says another site sent."""
    if request.method != "POST":
        return QueryParams()
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        foreign = site not in ("same-origin", "none")
    else:
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    if foreign:
        raise Refusal(Code.FORBIDDEN, _FOREIGN_FORM)
    return QueryParams(await request.body())


async def _session(request: Request) -> ConsoleRequest:
    services, query = services_of(request), request.query_params
    session = request.cookies.get(cookie_name(services))
    if not session or not (key := await session_key(services, session)):
        raise HTTPException(303, headers={"Location": _sign_in_url(request)})
    request.scope["actor"] = key.name
    console = request.state.console = ConsoleRequest(request, services, key, session)
    if request.method != "POST" and shows_address(query):
        raise HTTPException(303, headers={"Location": _url(request, hide_addresses(query, session))})
    console.query = reveal_addresses(query, session)
    return console


SentForm = Annotated[QueryParams, Depends(_sent_form)]


async def _check_csrf(console: Annotated[ConsoleRequest, Depends(_session)], form: SentForm) -> ConsoleRequest:
    if console.request.method == "POST" and not compare_digest(form.get("csrf", "").encode(), console.csrf.encode()):
        raise Refusal(Code.FORBIDDEN, _FOREIGN_FORM)
    console.form = form
    return console


def _role_with(permission: Permission) -> Callable[[ConsoleRequest], Awaitable[ConsoleRequest]]:
    async def check_role(console: Annotated[ConsoleRequest, Depends(_check_csrf)]) -> ConsoleRequest:
        require(console.key, permission)
        return console

    return check_role


CanRead = Annotated[ConsoleRequest, Depends(_role_with(Permission.READ_ALL))]
CanCharge = Annotated[ConsoleRequest, Depends(_role_with(Permission.CHARGE))]
CanRefund = Annotated[ConsoleRequest, Depends(_role_with(Permission.REFUND))]
CanOperate = Annotated[ConsoleRequest, Depends(_role_with(Permission.OPERATE))]
CanAdminister = Annotated[ConsoleRequest, Depends(_role_with(Permission.ADMINISTER))]


def if_refused(show_form: Callable[..., Awaitable[Response]]) -> Any:
    """A dependency: a refused action shows this form again, with what was typed."""

    async def remember(request: Request) -> None:
        request.state.show_form = show_form

    return Depends(remember)


async def search_by_form(console: CanRead) -> Response:
    """A search is sent by POST, and leads to a URL that holds no address."""
    return redirect_to(_url(console.request, hide_addresses(console.form, console.session)))


def _url(request: Request, query: QueryParams | None) -> str:
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def _sign_in_url(request: Request) -> str:
    """It leads back to the page. A form is never sent again by itself."""
    if request.method == "POST":
        return link("/sign-in", unsent=1)
    page = _url(request, None if shows_address(request.query_params) else request.query_params)
    return link("/sign-in", next=None if page == HOME else page)
