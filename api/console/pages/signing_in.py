"""Signing in and out."""

import re

from fastapi import Request, Response

from api.console import sessions
from api.console.guards import CanRead, SentForm, console_router, services_of
from api.console.rendering import render_plain
from api.console.request import redirect, redirect_to
from api.console.sessions import HOME, cookie_name
from ledger.access.rules import ApiKey, Permission

router = console_router(public=True)


@router.get("/sign-in")
async def sign_in_form(request: Request, next: str = "", unsent: str = "") -> Response:
    problem = "Your session had ended, so nothing was done. Sign in, and send the form again."
    return _form(request, next, problem if unsent else None)


@router.post("/sign-in")
async def sign_in(request: Request, form: SentForm) -> Response:
    key = await services_of(request).keys.authenticate(form.get("key", "").strip())
    if key is None:
        return _form(request, form.get("next"), "This ledger has no such key, or it has expired or been revoked.", 401)
    if not key.may(Permission.READ_ALL):
        roles = ", ".join(Permission.READ_ALL.roles)
        return _form(request, form.get("next"), f"The {key.role} role is for programs. Use a key for: {roles}.", 403)
    return await _open_session(request, key, form.get("next"))


@router.head("/link/{token}")
async def check_link() -> Response:
    """Whatever checks a link must not use it up."""
    return Response()


@router.get("/link/{token}")
async def follow_link(request: Request, token: str, next: str = "") -> Response:
    services = services_of(request)
    if key := await sessions.use_up(services, "link", token):
        return await _open_session(request, key, next)
    if await sessions.session_key(services, request.cookies.get(cookie_name(services), "")):
        return redirect_to(_inside(next))
    return _form(request, next, "That link has been used or has expired. Sign in with a key.", 401)


@router.post("/sign-out")
async def sign_out(console: CanRead) -> Response:
    await sessions.use_up(console.services, "session", console.session)
    response = redirect("/sign-in")
    response.delete_cookie(cookie_name(console.services), HOME)
    return response


def _form(request: Request, wanted: str | None, problem: str | None = None, status: int = 200) -> Response:
    return render_plain("sign_in.html", status, next=_inside(wanted), problem=problem, mode=services_of(request).mode)


async def _open_session(request: Request, key: ApiKey, wanted: str | None) -> Response:
    services = services_of(request)
    request.scope["actor"] = key.name
    # Behind a proxy that ends TLS, only the headers know.
    schemes = (request.scope["scheme"], request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""))
    response = redirect_to(_inside(wanted))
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
