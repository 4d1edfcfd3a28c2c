"""Planning a cleanup, reviewing it, applying it and watching it run."""

from typing import get_args

from fastapi import Response

from api.console.downloads import csv_download
from api.console.guards import CanAdminister, CanOperate, CanRead, console_router, if_refused
from api.console.rendering import render
from api.console.request import PAGE_SIZE, ConsoleRequest, redirect
from api.workflows import cleanups
from ledger.cleanups.requests import MAX_ITEMS, NewCleanup
from ledger.cleanups.spreadsheet import item_rows
from ledger.cleanups.views import CleanupView, Outcome
from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import OptionalReason, parse
from projections.cleanups.reading import list_cleanups

router = console_router()

_ITEMS_A_PAGE = 50


@router.get("/cleanups")
async def all_cleanups(console: CanRead) -> Response:
    return await render(
        console,
        "cleanups.html",
        cleanups=await list_cleanups(console.services.reader, PAGE_SIZE, console.text("cursor")),
    )


@router.get("/cleanups/plan")
async def plan_form(console: CanOperate) -> Response:
    return await render(console, "forms/plan.html")


@router.post("/cleanups/plan", dependencies=[if_refused(plan_form)])
async def plan(console: CanOperate) -> Response:
    grades = console.form.getlist("confidence")
    given = {
        "from": console.time("from"),
        "to": console.time("to"),
        "window": console.number("window"),
        "confidence": list(dict.fromkeys("possible" if grade == "look_alikes" else grade for grade in grades)),
        "look_alikes": "look_alikes" in grades and "possible" not in grades,
        "keep": console.text("keep"),
        "keep_ids": _ids(console, "keep_ids"),
        "exclude": _ids(console, "exclude"),
        "notify": "notify" in console.form,
    }
    request = parse(NewCleanup, {name: value for name, value in given.items() if value is not None})
    answer = await cleanups.plan(console.services, console.caller, request)
    return redirect(f"/cleanups/{answer.view_as(CleanupView).id}")


@router.get("/cleanups/{cleanup_id}")
async def cleanup(console: CanRead, cleanup_id: str) -> Response:
    outcome = console.choice("outcome", get_args(Outcome))
    view = await cleanups.show(console.services, cleanup_id, _ITEMS_A_PAGE, console.text("cursor"), outcome)
    apology = trouble = None
    if view.status == "planned" and view.criteria.notify and view.totals:
        try:
            apology = await cleanups.preview(console.services, cleanup_id)
        except Refusal as refusal:
            if refusal.code is not Code.INVALID_REQUEST:
                raise
            trouble = refusal.detail
    return await render(
        console, "cleanup.html", cleanup=view, outcome=outcome, apology=apology, template_trouble=trouble
    )


@router.get("/cleanups/{cleanup_id}/items.csv")
async def items_csv(console: CanRead, cleanup_id: str) -> Response:
    view = await cleanups.show(
        console.services, cleanup_id, MAX_ITEMS, only=console.choice("outcome", get_args(Outcome))
    )
    return csv_download(f"{view.id}.csv", item_rows(view))


@router.get("/cleanups/{cleanup_id}/apply")
async def apply_form(console: CanAdminister, cleanup_id: str) -> Response:
    return await render(console, "forms/apply.html", cleanup=await cleanups.show(console.services, cleanup_id, 1))


@router.get("/cleanups/{cleanup_id}/cancel")
async def cancel_form(console: CanOperate, cleanup_id: str) -> Response:
    return await render(
        console, "forms/cancel_cleanup.html", cleanup=await cleanups.show(console.services, cleanup_id, 1)
    )


@router.post("/cleanups/{cleanup_id}/apply", dependencies=[if_refused(apply_form)])
async def apply(console: CanAdminister, cleanup_id: str) -> Response:
    request = parse(OptionalReason, {"reason": console.text("reason")})
    await cleanups.apply(console.services, console.caller, cleanup_id, request)
    return redirect(f"/cleanups/{cleanup_id}")


@router.post("/cleanups/{cleanup_id}/cancel", dependencies=[if_refused(cancel_form)])
async def cancel(console: CanOperate, cleanup_id: str) -> Response:
    await cleanups.cancel(console.services, console.caller, cleanup_id)
    return redirect(f"/cleanups/{cleanup_id}")


def _ids(console: ConsoleRequest, name: str) -> list[str]:
    return (console.text(name) or "").replace(",", " ").split()
