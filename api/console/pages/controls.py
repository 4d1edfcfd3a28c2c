"""The pause and the flags."""

from fastapi import Response

from api.console.guards import CanAdminister, CanOperate, CanRead, console_router, if_refused
from api.console.rendering import render
from api.console.request import redirect
from api.workflows.status import LOST_BY_A_RESTORE, read_flags, read_processing
from ledger.controls.commands import record_flag, record_pause, record_resume
from ledger.controls.flags import FLAGS
from ledger.controls.freeze import frozen_until
from ledger.controls.requests import FlagChange, PauseRequest, ResumeRequest
from ledger.controls.streams import read_controls
from ledger.controls.views import PausesView, flag_view
from ledger.domain.refusals import not_found
from ledger.service.requests import parse

router = console_router()


@router.get("/pause")
async def pause_form(console: CanOperate) -> Response:
    return await render(console, "forms/pause.html", paused=(await read_controls(console.services.store)).pauses)


@router.post("/pause", dependencies=[if_refused(pause_form)])
async def pause(console: CanOperate) -> Response:
    request = parse(PauseRequest, {"scope": console.text("scope"), "reason": console.text("reason") or ""})
    await record_pause(console.services.log, console.caller, request)
    return redirect()


@router.get("/resume")
async def resume_form(console: CanAdminister) -> Response:
    return await render(
        console,
        "forms/resume.html",
        processing=await read_processing(console.services),
        lost_by_a_restore=LOST_BY_A_RESTORE,
    )


@router.post("/resume", dependencies=[if_refused(resume_form)])
async def resume(console: CanAdminister) -> Response:
    given = {"scope": console.text("scope") or "all", "reason": console.text("reason")}
    seen = (console.text("pauses") or "").split()
    request = parse(ResumeRequest, given | {"pauses": seen, "skip_catch_up": "skip_catch_up" in console.form})
    answer = await record_resume(console.services.log, console.caller, request)
    unseen = answer.view_as(PausesView).within(request.scope)
    return redirect("/resume", unseen="yes") if unseen else redirect(done="resume")


@router.get("/banners")
async def banners(console: CanRead) -> Response:
    """What every open page asks for again and again. It needs no report."""
    return await render(console, "banners.html")


@router.get("/flags")
async def flags(console: CanRead) -> Response:
    return await render(console, "flags.html", flags=await read_flags(console.services))


@router.get("/flags/{name}")
async def flag_form(console: CanAdminister, name: str) -> Response:
    if name not in FLAGS:
        raise not_found("flag")
    flag = flag_view(await read_controls(console.services.store), name)
    frozen = frozen_until(console.services.settings.freeze, console.now.astimezone(console.zone))
    return await render(console, "forms/flag.html", flag=flag, frozen_until=frozen)


@router.post("/flags/{name}", dependencies=[if_refused(flag_form)])
async def set_flag(console: CanAdminister, name: str) -> Response:
    given = {
        "value": console.text("value"),
        "percent": console.number("percent"),
        "reason": console.text("reason") or "",
        "override_freeze": "override_freeze" in console.form,
    }
    change, freeze = parse(FlagChange, given), console.services.settings.freeze
    await record_flag(console.services.log, console.caller, name, change, freeze, console.zone)
    return redirect("/flags", done="flag")
