"""Status, the pause, the backlog, the flags, and whether to deploy."""

import sys
from collections.abc import Collection, Sequence
from typing import Annotated

import typer

from api.cli import status_output
from api.cli.output import print_json, print_view, progress_bar, say, say_or_json, warn
from api.cli.running import Actor, AsJson, Reason, caller, typed_time, with_ledger
from api.wiring import Services
from api.workflows import backlog
from api.workflows.status import (
    UNKNOWN_TOO_LONG_SECONDS,
    Processing,
    check_deploy,
    read_flags,
    read_processing,
    read_status,
)
from ledger.backlog.requests import CancelPending
from ledger.backlog.views import BacklogTotal, CanceledBacklog
from ledger.controls.commands import record_flag, record_pause, record_resume, still_catching_up
from ledger.controls.requests import FlagChange, PauseRequest, ResumeRequest
from ledger.controls.rules import Reach
from ledger.controls.views import FlagView, PausesView
from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import parse
from ledger.service.runner import Answer
from ledger.store.inspection import is_served

PANEL = "Incident"

app = typer.Typer()
flags = typer.Typer(invoke_without_command=True)
app.add_typer(flags, name="flags", rich_help_panel=PANEL)


@app.command(rich_help_panel="Look")
def status(as_json: AsJson = False) -> None:
    """Show the pause, what waits, unknown outcomes, alarms and the last reconciliation."""
    print_view(with_ledger(read_status), as_json, status_output.print_status)


@app.command(rich_help_panel=PANEL)
def pause(
    reason: Reason,
    scope: Annotated[Reach, typer.Option(help="'charges' leaves refunds running, for a cleanup.")] = "charges",
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Stop calls that move money, on every instance. Commands are still accepted, and wait."""
    request = parse(PauseRequest, {"scope": scope, "reason": reason})

    async def work(services: Services) -> Answer:
        if not await is_served(services.database):
            warn("No instance is serving this ledger. If yours is running, this is another one.")
        return await record_pause(services.log, caller(actor), request)

    print_view(with_ledger(work).view_as(PausesView), as_json, _say_pauses)
    if not as_json:
        say("This does not stop other code that calls the provider.")


@app.command(rich_help_panel=PANEL)
def resume(
    scope: Reach = "all",
    reason: Annotated[str | None, typer.Option(help="Recorded in the log, for good.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, and send look-alikes too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what waits.")] = False,
    skip_catch_up: Annotated[
        bool, typer.Option("--skip-catch-up", help="End a hold though the provider cannot be read. Needs --reason.")
    ] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Catch up after a restore, show what waits and which of it looks alike, then lift the pauses shown."""
    request = parse(ResumeRequest, {"scope": scope, "reason": reason, "skip_catch_up": skip_catch_up})

    async def work(services: Services) -> Answer | None:
        if not (dry_run or skip_catch_up):
            await _catch_up(services)
        processing = await read_processing(services)
        lifted = {pause.scope: pause.id for pause in processing.within(scope)}
        waiting = [total for total in processing.waiting if total.scope in lifted or processing.hold]
        if as_json and dry_run:
            print_json(await services.reader.dated(processing))
        elif not as_json:
            status_output.print_restore(processing)
            if lifted or processing.hold:
                _say_pauses(processing)
                status_output.print_waiting(processing, waiting)
            else:
                say("There is no pause to lift.")
        if dry_run:
            return None
        if not yes:
            _confirm_resume(processing, lifted, waiting, can_ask=sys.stdin.isatty() and not as_json)
        return await record_resume(
            services.log, caller(actor), request.model_copy(update={"pauses": (*lifted.values(),)})
        )

    if not (answer := with_ledger(work)):
        return
    print_view(left := answer.view_as(PausesView), as_json, _say_pauses)
    if left.within(scope):
        warn("A pause was made meanwhile, and it stays. To lift it too, run this again.")
        raise typer.Exit(1)


@app.command(rich_help_panel=PANEL)
def cancel_pending(
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="Inclusive: '2026-12-18 16:40', or '2h'.")],
    reason: Reason,
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="Exclusive.")] = "now",
    scope: Reach = "charges",
    look_alikes: Annotated[
        bool,
        typer.Option("--look-alikes", help="Only repeats under new references. A payer who has not paid keeps one."),
    ] = False,
    window: Annotated[int | None, typer.Option(metavar="SECONDS", help="How close look-alikes must be. (600)")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Drop a bad backlog: cancel what was requested in a period and still waits. Works while paused."""
    period = {"from": typed_time("--from", start), "to": typed_time("--to", end)}
    alike = {"look_alikes": look_alikes} | ({} if window is None else {"window": window})
    request = parse(CancelPending, period | alike | {"reason": reason, "scope": scope, "dry_run": dry_run})
    with progress_bar("Cancelling") as progress:
        answer = with_ledger(lambda s: backlog.cancel_pending(s, caller(actor), request, progress))
    view = answer.view_as(CanceledBacklog)
    if as_json:
        print_json(view)
        return
    totals = "; ".join(map(status_output.total_line, view.totals)) or "nothing"
    say(f"{'Would cancel' if dry_run else 'Cancelled'} {totals}.")
    if view.cancel_requested:
        say(
            f"Already at the provider, where a confirmation under way may still win: {view.cancel_requested:,} of them."
        )
    if view.too_late:
        say(f"Too far along to cancel: {view.too_late:,} more.")


@flags.callback()
def list_flags(context: typer.Context, as_json: AsJson = False) -> None:
    """Compare flagged charges with the rest, or set a flag."""
    if not context.invoked_subcommand:
        print_view(with_ledger(read_flags), as_json, status_output.print_flags)


@flags.command("set")
def set_flag(
    name: str,
    percent: Annotated[int, typer.Option(help="Of references. 0 turns the flag off.")],
    reason: Reason,
    value: Annotated[str | None, typer.Option(help="By default, as it is.")] = None,
    override_freeze: Annotated[bool, typer.Option("--override-freeze", help="Raise it during the freeze.")] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Give a value to a share of new charges, on every instance and with no deploy."""
    given = {"value": value, "percent": percent, "reason": reason, "override_freeze": override_freeze}
    change = parse(FlagChange, given)
    answer = with_ledger(
        lambda s: record_flag(s.log, caller(actor), name, change, s.settings.freeze, s.settings.timezone)
    )
    view = answer.view_as(FlagView)
    say_or_json(view, as_json, status_output.flag_line(view))


@app.command(rich_help_panel=PANEL)
def deploy_check(
    unknown_for: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="How long an outcome may stay unknown.")
    ] = UNKNOWN_TOO_LONG_SECONDS,
    as_json: AsJson = False,
) -> None:
    """Exit 1 during the freeze, a pause or catching up, with stale reports, or with an outcome long unknown."""
    check = with_ledger(lambda services: check_deploy(services, unknown_for))
    say_or_json(check, as_json, "Safe to deploy." if check.safe else "Do not deploy now.", *check.reasons)
    raise typer.Exit(0 if check.safe else 1)


def _say_pauses(view: PausesView) -> None:
    for line in status_output.pause_lines(view):
        say(line[0].upper() + line[1:])


async def _catch_up(services: Services) -> None:
    try:
        with progress_bar("Catching up with the provider"):
            await services.catch_up()
    except Refusal as refusal:
        if refusal.code is Code.PROVIDER_UNAVAILABLE:
            raise still_catching_up(refusal.detail) from None
        raise


def _confirm_resume(
    processing: Processing, lifted: Collection[str], waiting: Sequence[BacklogTotal], can_ask: bool
) -> None:
    if can_ask and (waiting or processing.restore or (processing.stale and lifted)):
        typer.confirm("Send all of it?" if waiting else "Resume?", abort=True)
    elif processing.stale and "charges" in lifted:
        detail = "Nothing was resumed. The reports are behind the log, so repeats may be waiting unseen."
        raise Refusal(Code.REPORTS_BEHIND, f"{detail} Add --yes to send whatever waits.")
    elif processing.look_alikes and any(total.scope == "charges" for total in waiting):
        raise Refusal(
            Code.INVALID_REQUEST,
            f"Nothing was resumed. Waiting charges that would repeat another: {processing.look_alike_charges:,}. "
            "Drop them with `onceledger cancel-pending --look-alikes`, or add --yes to send them.",
        )
