"""The guard's report."""

from datetime import timedelta

from fastapi import Response

from api.console.guards import CanRead, console_router
from api.console.rendering import render
from ledger.guard.report import in_words, read_report

router = console_router()

_SPANS = {"1": "A day", "7": "A week", "30": "30 days", "90": "90 days"}


@router.get("/guard")
async def guard(console: CanRead) -> Response:
    days = console.choice("days", _SPANS) or "7"
    report = await read_report(console.services.database, console.now - timedelta(days=int(days)))
    return await render(console, "guard.html", report=report, in_words=in_words, spans=_SPANS.items(), days=days)
