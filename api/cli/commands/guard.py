"""The guard's report."""

from datetime import timedelta
from typing import Annotated

import typer

from api.cli.output import heading, print_table, print_view, say, when
from api.cli.running import AsJson, with_ledger
from ledger.guard.report import GuardReport, in_words, read_report
from ledger.guard.tally import KEPT_FOR

app = typer.Typer(help="See what goes through the guard.", no_args_is_help=True)


@app.command()
def report(
    days: Annotated[int, typer.Option(min=1, max=KEPT_FOR.days, help="How far back to look.")] = 7,
    as_json: AsJson = False,
) -> None:
    """List calls by route, and those that `enforce` stopped or would have."""
    found = with_ledger(lambda services: read_report(services.database, services.log.now() - timedelta(days=days)))
    print_view(found, as_json, _for_people)


def _for_people(report: GuardReport) -> None:
    if not report.calls:
        say(f"No call has reached the guard since {when(report.since)}. Check ONCELEDGER_GUARD, and the base address.")
        return
    say(
        f"Calls since {when(report.since)}: {report.calls:,}. In `watch`, each shows what `enforce` would have done.",
        f"With no reference: {report.without_reference:,}. Able to move money unguarded: {report.unguarded:,}.",
        f"Stopped as a second payment or refund: {report.stopped:,}. Of those, {report.honest:,} look honest.",
        "",
    )
    routes = ((row.route, row.mode, in_words(row.outcome), f"{row.calls:,}") for row in report.routes)
    print_table(("Route", "Mode", "Outcome", "Calls"), routes, numbers=("Calls",))
    if report.stops:
        heading(f"Stopped ({sum(stop.calls for stop in report.stops):,} of {report.stopped:,} calls)")
        stops = (
            (
                stop.reference,
                stop.mode,
                stop.outcome,
                f"{stop.calls:,}",
                when(stop.last_at),
                ", ".join(["over a day later"] * stop.is_later + stop.differs),
                "yes" if stop.looks_honest else "",
            )
            for stop in report.stops
        )
        columns = ("Reference", "Mode", "Outcome", "Calls", "Last", "Differs", "Looks honest")
        print_table(columns, stops, numbers=("Calls",))
    if report.honest:
        say("", "Give each honest one an id of its own: metadata[onceledger_reference], or metadata[refund_reference].")
    if report.varying:
        names = ",".join(parameter.name for parameter in report.varying)
        say(
            "",
            "Some tries differed only in these. Ignore those that never tell one buyer from another:",
            f"ONCELEDGER_GUARD_IGNORE={names}",
        )
