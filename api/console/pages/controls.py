"""The pause and the flags."""

from api.console.guards import Pages
from api.console.request import ConsolePage, ConsoleRequest, link
from api.workflows.status import LOST_BY_A_RESTORE, read_flags, read_processing
from ledger.access.rules import Permission
from ledger.controls.commands import record_flag, record_pause, record_resume
from ledger.controls.flags import FLAGS
from ledger.controls.freeze import frozen_until
from ledger.controls.requests import FlagChange, PauseRequest, ResumeRequest
from ledger.controls.streams import read_controls
from ledger.controls.views import PausesView, flag_view
from ledger.domain.refusals import not_found
from ledger.service.requests import parse

pages = Pages()


async def _pause_form(visit: ConsoleRequest) -> ConsolePage:
    return ConsolePage("forms/pause.html", paused=(await read_controls(visit.services.store)).pauses)


@pages.action("/pause", Permission.OPERATE, _pause_form)
async def pause(visit: ConsoleRequest) -> str:
    request = parse(PauseRequest, {"scope": visit.text("scope"), "reason": visit.text("reason") or ""})
    await record_pause(visit.services.log, visit.caller, request)
    return link()


async def _resume_form(visit: ConsoleRequest) -> ConsolePage:
    return ConsolePage(
        "forms/resume.html", processing=await read_processing(visit.services), lost_by_a_restore=LOST_BY_A_RESTORE
    )


@pages.action("/resume", Permission.ADMINISTER, _resume_form)
async def resume(visit: ConsoleRequest) -> str:
    given = {"scope": visit.text("scope") or "all", "reason": visit.text("reason")}
    seen = (visit.text("pauses") or "").split()
    request = parse(ResumeRequest, given | {"pauses": seen, "skip_catch_up": "skip_catch_up" in visit.form})
    answer = await record_resume(visit.services.log, visit.caller, request)
    unseen = PausesView.model_validate_json(answer.body).within(request.scope)
    return link("/resume", unseen="yes") if unseen else link(done="resume")


@pages.page("/banners")
async def banners(visit: ConsoleRequest) -> ConsolePage:
    """What every open page asks for again and again. It needs no report."""
    return ConsolePage("banners.html")


@pages.page("/flags")
async def flags(visit: ConsoleRequest) -> ConsolePage:
    return ConsolePage("flags.html", flags=await read_flags(visit.services))


async def _flag_form(visit: ConsoleRequest, name: str) -> ConsolePage:
    if name not in FLAGS:
        raise not_found("flag")
    flag = flag_view(await read_controls(visit.services.store), name)
    frozen = frozen_until(visit.services.settings.freeze, visit.now.astimezone(visit.zone))
    return ConsolePage("forms/flag.html", flag=flag, frozen_until=frozen)


@pages.action("/flags/{name}", Permission.ADMINISTER, _flag_form)
async def set_flag(visit: ConsoleRequest, name: str) -> str:
    given = {
        "value": visit.text("value"),
        "percent": visit.number("percent"),
        "reason": visit.text("reason") or "",
        "override_freeze": "override_freeze" in visit.form,
    }
    change, freeze = parse(FlagChange, given), visit.services.settings.freeze
    await record_flag(visit.services.log, visit.caller, name, change, freeze, visit.zone)
    return link("/flags", done="flag")
