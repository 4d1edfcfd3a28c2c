"""Closing the books: only once the open months are reconciled, or with a reason why not."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field

from api.wiring import Services
from ledger.books.streams import read_bookkeeping
from ledger.domain.events.books import BooksClosed
from ledger.domain.refusals import Code, Refusal
from ledger.reconciling import requests
from ledger.service.requests import Body, Reason, Time
from ledger.service.runner import Answer, Caller
from projections.books.open_months import OpenMonth, lacks_history, read_open_months


class Closing(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"to": "2026-12-01T00:00:00+02:00"}]})

    end: Time = Field(alias="to", description="Everything before this is closed.")
    reason: Reason | None = Field(
        None, description="Needed if a month has differences, cannot be reconciled, or lacks the history before it."
    )


async def open_months(services: Services, until: datetime, zone: ZoneInfo) -> list[OpenMonth]:
    kept = await read_bookkeeping(services.store)
    async with services.reader.snapshot(at_least=await services.store.head()) as snapshot:
        return await read_open_months(snapshot, kept, until, zone, services.settings.adopt)


async def close_books(
    services: Services, caller: Caller, request: Closing, zone: ZoneInfo, failure: str | None = None
) -> Answer:
    """`failure` is why the caller could not reconcile. Without one, a worker is asked to do what is left."""

    async def closed() -> BooksClosed:
        months, cause = await open_months(services, request.end, zone), None
        if not all(month.run for month in months):
            cause = failure or await _workers_failure(services, caller, request)
        differences = sum(month.differences for month in months)
        unreconciled = bool(cause) or lacks_history(months)
        if (unreconciled or differences) and not request.reason:
            raise _needs_a_reason(months, cause, zone)
        return BooksClosed(until=request.end, reason=request.reason, differences=differences, unreconciled=unreconciled)

    return await services.bookkeeper.close(caller, request.end, closed)


async def _workers_failure(services: Services, caller: Caller, request: Closing) -> str:
    asked = await requests.read_request(services.database, request.end)
    if asked and asked.failure:
        if not request.reason:
            await requests.forget(services.database, request.end)  # so that asking again tries again
        return asked.failure
    await requests.ask(services.database, requests.ReconcileRequest(request.end, caller.actor, again=False))
    raise Refusal(Code.RECONCILING, "Nothing is closed yet: a worker reconciles the period first. Ask again shortly.")


def _needs_a_reason(months: Sequence[OpenMonth], failure: str | None, zone: ZoneInfo) -> Refusal:
    at_fault = [month for month in months if month.differences or (month is months[-1] and lacks_history(months))]
    differing = [(month.start.astimezone(zone), month.run) for month in at_fault if month.run]
    facts = [f"{start:%Y-%m}: {run.summary}" for start, run in differing]
    facts += [f"The period could not be reconciled. {failure}"] if failure else []
    advice = "Nothing was closed. Put that right and reconcile again, or give a reason to close anyway."
    return Refusal(Code.NOT_RECONCILED, " ".join([*facts, advice]), reconciliations=[run.id for _, run in differing])
