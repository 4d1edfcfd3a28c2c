"""Refunding duplicates, and apologising for them."""

import asyncio
import time
from pathlib import Path
from typing import Annotated

import typer

from api.cli.cleanup_output import ROWS_SHOWN, print_apology, print_cleanup, print_summaries
from api.cli.id_lists import ids_in
from api.cli.output import print_csv, print_json, print_view, progress_bar, say, warn
from api.cli.running import Actor, AsCsv, AsJson, From, To, all_pages, caller, typed_time, with_ledger
from api.wiring import Services
from api.workflows import cleanups
from ledger.cleanups.requests import MAX_ITEMS, NewCleanup
from ledger.cleanups.spreadsheet import item_rows
from ledger.cleanups.views import CleanupView
from ledger.domain.events.cleanups import Criteria, Keep
from ledger.domain.refusals import invalid
from ledger.service.requests import OptionalReason, parse
from projections.cleanups.reading import list_cleanups
from projections.engine.reader import MAX_LIMIT

# `apply` stops watching a cleanup that has stood still this long. The cleanup itself goes on.
_STILL_SECONDS = 15

app = typer.Typer(help="Refund duplicates and apologise: plan, check, apply.", no_args_is_help=True)

CleanupId = Annotated[str, typer.Argument(metavar="CLEANUP")]


@app.command()
def plan(
    start: From = None,
    end: To = None,
    window: Annotated[int, typer.Option(metavar="SECONDS", help="As for `duplicates`.")] = Criteria().window_seconds,
    confidence: Annotated[
        list[str] | None, typer.Option(help="certain, likely or possible; repeat, or use commas. (certain,likely)")
    ] = None,
    look_alikes: Annotated[
        bool, typer.Option("--look-alikes", help="Also the possible ones that are alike in all but the reference.")
    ] = False,
    keep: Annotated[Keep, typer.Option(help="Which charge of each group stays.")] = "earliest",
    keep_ids: Annotated[list[str] | None, typer.Option(metavar="IDS", help="Keep these, whatever --keep says.")] = None,
    keep_ids_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep every charge whose id is in this file.")
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="IDS", help="Charges or groups to leave alone.")] = None,
    notify: Annotated[bool, typer.Option(help="Email an apology to each customer.")] = True,
    actor: Actor = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List exactly which charges would be refunded. Moves nothing."""
    given = {
        "from": typed_time("--from", start),
        "to": typed_time("--to", end),
        "window": window,
        "confidence": _listed(confidence) or Criteria().confidence,
        "look_alikes": look_alikes,
        "keep": keep,
        "exclude": _listed(exclude),
        "notify": notify,
    }
    in_file = ids_in(keep_ids_from) if keep_ids_from else []

    async def work(services: Services) -> CleanupView:
        request = parse(NewCleanup, given | {"keep_ids": _listed(keep_ids) + await _known(services, in_file)})
        answer = await cleanups.plan(services, caller(actor), request)
        return await _whole(services, answer.view_as(CleanupView).id)

    _print(view := with_ledger(work), as_json, as_csv)
    if view.items and not (as_json or as_csv):
        if notify:
            say(f"Read the apology: onceledger cleanup preview {view.id}")
        say(f"Carry it out:     onceledger cleanup apply {view.id}")


@app.command()
def apply(
    cleanup_id: CleanupId,
    wait: Annotated[bool, typer.Option(help="Watch until it is done, or stands still.")] = True,
    reason: Annotated[str | None, typer.Option(help="Kept in the log.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Have the service carry a plan out. Safe to run twice. Exit 1 if a refund failed or needs a person."""

    async def work(services: Services) -> CleanupView:
        await cleanups.apply(services, caller(actor), cleanup_id, parse(OptionalReason, {"reason": reason}))
        if wait:
            await _watch(services, cleanup_id)
        return await _whole(services, cleanup_id)

    try:
        view = with_ledger(work)
    except KeyboardInterrupt:
        warn(
            "",
            "Interrupted. That stops only the watching: once applied, the refunds and apologies go on.",
            f"Stop them:   onceledger cleanup cancel {cleanup_id}",
            f"Follow them: onceledger cleanup show {cleanup_id}",
        )
        raise
    _print(view, as_json)
    if view.status == "running" and not as_json:
        say("It goes on while `onceledger serve` is up and refunds are not paused.")
        say(f"Follow it: onceledger cleanup show {view.id}")
    raise typer.Exit(1 if view.progress.failed or view.progress.needs_review else 0)


@app.command()
def cancel(cleanup_id: CleanupId, actor: Actor = None, as_json: AsJson = False) -> None:
    """Send no more of a cleanup's refunds. Those already sent run their course."""

    async def work(services: Services) -> CleanupView:
        await cleanups.cancel(services, caller(actor), cleanup_id)
        return await _whole(services, cleanup_id)

    _print(with_ledger(work), as_json)


@app.command()
def show(
    cleanup_id: Annotated[str | None, typer.Argument(metavar="[CLEANUP]")] = None,
    every_row: Annotated[bool, typer.Option("--all", help="Cut no list short.")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Show each item's outcome, its kept charge and whom to contact. With no id, list the cleanups."""
    if cleanup_id:
        _print(with_ledger(lambda services: _whole(services, cleanup_id)), as_json, as_csv, every_row)
        return
    if as_csv:
        raise invalid("--csv", "lists one cleanup's items. Give its id")
    page = with_ledger(lambda services: all_pages(lambda cursor: list_cleanups(services.reader, MAX_LIMIT, cursor)))
    if as_json:
        print_json(page)
    elif page.data:
        print_summaries(page.data)
    else:
        say("No cleanup has been planned. Begin with: onceledger cleanup plan")


@app.command()
def preview(cleanup_id: CleanupId, as_json: AsJson = False) -> None:
    """Show the apology that the plan's first customer would get. Sends nothing."""
    print_view(with_ledger(lambda services: cleanups.preview(services, cleanup_id)), as_json, print_apology)


async def _whole(services: Services, cleanup_id: str) -> CleanupView:
    return await cleanups.show(services, cleanup_id, MAX_ITEMS)


async def _watch(services: Services, cleanup_id: str) -> None:
    moved_at, last = time.monotonic(), None
    with progress_bar("Refunding and apologising") as progress:
        while time.monotonic() - moved_at < _STILL_SECONDS:
            began, view = time.monotonic(), await cleanups.show(services, cleanup_id, limit=1)
            if view.status != "running":
                return
            items, mail = view.progress, view.mail
            if (items, mail) != last:
                moved_at, last = time.monotonic(), (items, mail)
            done = items.refunded + items.failed + items.skipped + mail.sent
            progress(done, done + items.planned + items.pending + items.needs_review + mail.waiting)
            await asyncio.sleep(0.25 + 4 * (time.monotonic() - began))


def _print(view: CleanupView, as_json: bool, as_csv: bool = False, every_row: bool = False) -> None:
    if as_json:
        print_json(view)
    elif as_csv:
        print_csv(item_rows(view))
    else:
        print_cleanup(view, MAX_ITEMS if every_row else ROWS_SHOWN)


def _listed(options: list[str] | None) -> list[str]:
    return [value for option in options or () for value in option.replace(",", " ").split()]


async def _known(services: Services, ids: list[str]) -> list[str]:
    """A shop's list of orders goes back further than an import does."""
    known = [some_id for some_id, stream in zip(ids, await services.store.owners(ids), strict=True) if stream]
    if ids and not known:
        raise invalid("--keep-ids-from", f"the ledger knows none of the file's ids, such as {ids[0][:60]}")
    if unknown := len(ids) - len(known):
        warn(f"Passed over {unknown:,} of the file's {len(ids):,} ids, unknown to the ledger.")
    return known
