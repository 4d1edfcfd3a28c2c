"""Holding the ledger against the provider's lists."""

from collections.abc import Sequence
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from api.cli.cuts_and_periods import Month, Zone, typed_period
from api.cli.output import print_csv, print_json, print_table, progress_bar, say, warn
from api.cli.running import Actor, AsCsv, AsJson, From, To, all_pages, caller, each_page, with_ledger
from api.presenting.display import local_time, money
from api.presenting.labels import plain
from api.wiring import Services
from ledger.domain.money import major_units
from ledger.domain.refusals import Code, Refusal
from ledger.reconciling.rules import Side
from ledger.reconciling.views import FindingView
from projections.books.reconciliations import ReconciliationPage, read_reconciliation
from projections.engine.reader import MAX_LIMIT

app = typer.Typer()

_ROWS_SHOWN = 50
_COLUMNS = ("outcome", "kind", "provider_id", "charge", "reference", "occurred_at", "adopted")
_LATER_COLUMNS = ("provider_payment_id", "provider_url", "detail")
_SIDE_COLUMNS = tuple(f"{whose}_{fact}" for whose in ("our", "their") for fact in ("amount", "currency", "status"))


@app.command(rich_help_panel="Books")
def reconcile(
    start: From = None,
    end: To = None,
    month: Month = None,
    zone: Zone = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Record what the provider has and the ledger lacks.")] = False,
    reference_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="The metadata that holds the order's reference.")
    ] = None,
    actor: Actor = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Compare recent days, or any period, with the provider. Exits 1 on a difference. Moves no money."""
    from api.workflows import reconcile as reconciling  # no other command needs the processor

    period = typed_period(month, start, end, zone)
    run = reconciling.ReconciliationRun(caller(actor).actor, period.start, period.end, adopt, reference_key)

    async def work(services: Services) -> int:
        with progress_bar("Comparing") as progress:
            result = await reconciling.reconcile(services, run, lambda done: progress(done, done + MAX_LIMIT))
        if result.status == "failed":
            raise Refusal(Code.PROVIDER_UNAVAILABLE, result.summary)

        async def read(cursor: str | None, limit: int = MAX_LIMIT) -> ReconciliationPage:
            return await read_reconciliation(services.database, result.id, None, limit, cursor)

        if as_json:
            print_json(await all_pages(read))
        elif as_csv:
            print_csv([(*_COLUMNS, *_SIDE_COLUMNS, *_LATER_COLUMNS)])
            async for page in each_page(read):
                print_csv(map(_csv_row, page.data))
            warn(result.summary, _parameters(page, period.zone))
        else:
            _print_result(await read(None, _ROWS_SHOWN), period.zone)
        return result.differences

    if with_ledger(work):
        raise typer.Exit(1)


def _csv_row(row: FindingView) -> Sequence[object]:
    cells: list[object] = [row.outcome, row.kind, row.provider_id, row.charge, row.reference]
    cells += (row.occurred_at and row.occurred_at.isoformat(), row.adopted)
    for side in (row.ours, row.theirs):
        cells += (major_units(side.amount, side.currency), side.currency, side.status) if side else (None,) * 3
    return [*cells, row.provider_payment_id, row.provider_url, row.detail]


def _print_result(result: ReconciliationPage, zone: ZoneInfo) -> None:
    if unsettled := [row for row in result.data if row.outcome not in ("matched", "unbooked")]:
        rows = (
            (plain(r.outcome), r.kind, _day(r, zone), r.provider_id, r.reference, _side(r.ours), _side(r.theirs))
            for r in unsettled
        )
        print_table(("Outcome", "Kind", "Date", "Provider's id", "Reference", "Ours", "Theirs"), rows)
        if len(unsettled) < result.differences + result.counts["in_flight"]:
            say(f"These are the first {len(unsettled)}. --csv gives them all.")
        say()
        for detail in dict.fromkeys(row.detail for row in unsettled if row.detail):
            say(detail, "")
    if result.totals:
        totals = (
            (plain(t.outcome), t.kind, f"{t.count:,}", money(t.ours, t.currency), money(t.theirs, t.currency))
            for t in result.totals
        )
        print_table(("Outcome", "Kind", "Count", "Ours", "Theirs"), totals, numbers=("Count", "Ours", "Theirs"))
        say()
    sums = [("Moved in the period", m.ours, m.theirs, m.currency) for m in result.movements]
    sums += (("Held at its end", b.ours, b.theirs, b.currency) for b in result.balances)
    if sums:
        lines = ((name, money(ours, code), money(theirs, code)) for name, ours, theirs, code in sums)
        print_table(("Balance at the provider", "Ours", "Theirs"), lines, numbers=("Ours", "Theirs"))
        say()
    say(result.summary, _parameters(result, zone))
    if not result.adopt and any(result.counts[outcome] for outcome in ("only_theirs", "different", "unbooked")):
        say("To record what the ledger lacks, and to correct its postings, run it again with --adopt.")


def _parameters(result: ReconciliationPage, zone: ZoneInfo) -> str:
    return f"From {local_time(result.start, zone)} to {local_time(result.end, zone)}. At position {result.position:,}."


def _day(row: FindingView, zone: ZoneInfo) -> str:
    return f"{row.occurred_at.astimezone(zone):%Y-%m-%d}" if row.occurred_at else ""


def _side(side: Side | None) -> str:
    return f"{money(side.amount, side.currency)} {plain(side.status)}" if side else ""
