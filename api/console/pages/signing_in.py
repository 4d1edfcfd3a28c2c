"""Signing in and out."""

import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from api.console import sessions
from api.console.guards import Pages, read_form
from api.console.rendering import render_plain
from api.console.request import ConsolePage, ConsoleRequest, link
from api.console.sessions import HOME, cookie_name
from api.http.guards import services_of
from ledger.access.rules import ApiKey, Permission

pages = Pages()


@pages.public("/sign-in", "GET")
async def sign_in_form(request: Request) -> Response:
    query = request.query_params
    unsent = "Your session had ended, so nothing was done. Sign in, and send the form again."
    return _form(request, query.get("next"), unsent if "unsent" in query else None)


@pages.public("/sign-in", "POST")
async def sign_in(request: Request) -> Response:
    form = await read_form(request)
    key = await services_of(request).keys.authenticate(form.get("key", "").strip())
    if key is None:
        return _form(request, form.get("next"), "This ledger has no such key, or it has been revoked.", 401)
    if not key.may(Permission.READ_ALL):
        roles = ", ".join(Permission.READ_ALL.roles)
        return _form(request, form.get("next"), f"The {key.role} role is for programs. Use a key for: {roles}.", 403)
    return await _open_session(request, key, form.get("next"))


@pages.public("/link/{token}", "GET")
async def follow_link(request: Request) -> Response:
    services, wanted = services_of(request), request.query_params.get("next")
    if request.method == "HEAD":  # whatever checks a link must not use it up
        return Response()
    if key := await sessions.use_up(services, "link", request.path_params["token"]):
        return await _open_session(request, key, wanted)
    if await sessions.session_key(services, request.cookies.get(cookie_name(services), "")):
        return RedirectResponse(_inside(wanted), 303)
    return _form(request, wanted, "That link has been used or has expired. Sign in with a key.", 401)


@pages.action("/sign-out", Permission.READ_ALL)
async def sign_out(visit: ConsoleRequest) -> Response:
    name = cookie_name(visit.services)
    await sessions.use_up(visit.services, "session", visit.request.cookies[name])
    response = RedirectResponse(link("/sign-in"), 303)
    response.delete_cookie(name, HOME)
    return response


def _form(request: Request, wanted: str | None, problem: str | None = None, status: int = 200) -> Response:
    return render_plain(
        ConsolePage("sign_in.html", next=_inside(wanted), problem=problem, mode=services_of(request).mode), status
    )


async def _open_session(request: Request, key: ApiKey, wanted: str | None) -> Response:
    services = services_of(request)
    request.scope["actor"] = key.name
    # Behind a proxy that ends TLS, only the headers know.
    schemes = (request.scope["scheme"], request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""))
    response = RedirectResponse(_inside(wanted), 303)
    response.set_cookie(
        cookie_name(services),
        await sessions.issue(services, "session", key),
        path=HOME,
        secure=any(scheme.startswith("https") for scheme in schemes),
        httponly=True,
        samesite="lax",  # so that a link in a support ticket opens the charge; no GET changes anything
    )
    return response


def _inside(wanted: str | None) -> str:
    return wanted if wanted and re.fullmatch(rf"{HOME}([/?][!-~]*)?", wanted) else HOME
