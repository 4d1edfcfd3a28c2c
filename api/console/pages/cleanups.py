"""Planning a cleanup, reviewing it, applying it and watching it run."""

from typing import get_args

import orjson
from starlette.responses import Response

from api.console.downloads import csv_download
from api.console.guards import PageHandler, Pages
from api.console.request import PAGE_SIZE, ConsolePage, ConsoleRequest, link
from api.workflows import cleanups
from ledger.access.rules import Permission
from ledger.cleanups.requests import MAX_ITEMS, NewCleanup
from ledger.cleanups.spreadsheet import item_rows
from ledger.cleanups.views import Outcome
from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import OptionalReason, parse
from projections.cleanups.reading import list_cleanups

pages = Pages()

_ITEMS_A_PAGE = 50


@pages.page("/cleanups")
async def all_cleanups(visit: ConsoleRequest) -> ConsolePage:
    return ConsolePage(
        "cleanups.html", cleanups=await list_cleanups(visit.services.reader, PAGE_SIZE, visit.text("cursor"))
    )


async def _plan_form(visit: ConsoleRequest) -> ConsolePage:
    return ConsolePage("forms/plan.html")


@pages.action("/cleanups/plan", Permission.OPERATE, _plan_form)
async def plan(visit: ConsoleRequest) -> str:
    grades = visit.form.getlist("confidence")
    given = {
        "from": visit.time("from"),
        "to": visit.time("to"),
        "window": visit.number("window"),
        "confidence": list(dict.fromkeys("possible" if grade == "look_alikes" else grade for grade in grades)),
        "look_alikes": "look_alikes" in grades and "possible" not in grades,
        "keep": visit.text("keep"),
        "keep_ids": _ids(visit, "keep_ids"),
        "exclude": _ids(visit, "exclude"),
        "notify": "notify" in visit.form,
    }
    request = parse(NewCleanup, {name: value for name, value in given.items() if value is not None})
    answer = await cleanups.plan(visit.services, visit.caller, request)
    return link(f"/cleanups/{orjson.loads(answer.body)['id']}")


@pages.page("/cleanups/{cleanup_id}")
async def cleanup(visit: ConsoleRequest, cleanup_id: str) -> ConsolePage:
    outcome = visit.choice("outcome", get_args(Outcome))
    view = await cleanups.show(visit.services, cleanup_id, _ITEMS_A_PAGE, visit.text("cursor"), outcome)
    apology = trouble = None
    if view.status == "planned" and view.criteria.notify and view.totals:
        try:
            apology = await cleanups.preview(visit.services, cleanup_id)
        except Refusal as refusal:
            if refusal.code is not Code.INVALID_REQUEST:
                raise
            trouble = refusal.detail
    return ConsolePage("cleanup.html", cleanup=view, outcome=outcome, apology=apology, template_trouble=trouble)


@pages.page("/cleanups/{cleanup_id}/items.csv")
async def items_csv(visit: ConsoleRequest, cleanup_id: str) -> Response:
    view = await cleanups.show(visit.services, cleanup_id, MAX_ITEMS, only=visit.choice("outcome", get_args(Outcome)))
    return csv_download(f"{view.id}.csv", item_rows(view))


def _confirmation(template: str) -> PageHandler:
    async def show(visit: ConsoleRequest, cleanup_id: str) -> ConsolePage:
        return ConsolePage(template, cleanup=await cleanups.show(visit.services, cleanup_id, 1))

    return show


@pages.action("/cleanups/{cleanup_id}/apply", Permission.ADMINISTER, _confirmation("forms/apply.html"))
async def apply(visit: ConsoleRequest, cleanup_id: str) -> str:
    request = parse(OptionalReason, {"reason": visit.text("reason")})
    await cleanups.apply(visit.services, visit.caller, cleanup_id, request)
    return link(f"/cleanups/{cleanup_id}")


@pages.action("/cleanups/{cleanup_id}/cancel", Permission.OPERATE, _confirmation("forms/cancel_cleanup.html"))
async def cancel(visit: ConsoleRequest, cleanup_id: str) -> str:
    await cleanups.cancel(visit.services, visit.caller, cleanup_id)
    return link(f"/cleanups/{cleanup_id}")


def _ids(visit: ConsoleRequest, name: str) -> list[str]:
    return (visit.text(name) or "").replace(",", " ").split()
