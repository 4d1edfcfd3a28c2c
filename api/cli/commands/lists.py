"""Orders, charges, refunds and disputes as lists."""

import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any

import typer

from api.cli.cuts_and_periods import OneCurrency
from api.cli.output import print_json, print_table, say, warn, when
from api.cli.running import AsCsv, AsJson, From, To, typed_time, with_ledger
from api.presenting.display import money, parse_bound, parse_currency
from api.presenting.labels import count, decline, plain, refunder
from api.presenting.list_files import FileFormat, file_text
from api.wiring import Services
from api.workflows.lists import NOT_CAUGHT_UP, hold_over, list_in_full, list_page
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.domain.text import storable
from projections.engine.reader import DEFAULT_LIMIT, MAX_LIMIT
from projections.lists.kinds import CHARGES, DISPUTES, ORDERS, REFUNDS, ListKind
from projections.lists.pages import ListResult
from projections.lists.selection import ListFilter, TimeField

app = typer.Typer()

Prefix = Annotated[str | None, typer.Option(help="The order's reference begins with this.")]
Bound = Annotated[str | None, typer.Option(metavar="49.99", help="Inclusive. It needs --currency.")]
By = Annotated[TimeField, typer.Option(help="What --from and --to go by.")]
ChangedSince = Annotated[
    int | None, typer.Option(min=0, max=2**63 - 1, metavar="POSITION", help="Only what changed after this position.")
]
Hash = Annotated[str | None, typer.Option(metavar="HASH", help="The hash that came with that position.")]
Limit = Annotated[int, typer.Option(min=1, max=MAX_LIMIT, help="Rows to show. --csv and --jsonl always have all.")]
Cursor = Annotated[str | None, typer.Option(help="The next_cursor of the --json page before.")]
AsJsonLines = Annotated[bool, typer.Option("--jsonl", help="Print one JSON object to a line, for programs.")]

_OWN_FILTERS = ("charge", "actor")  # which only some lists have

# Each column's heading, and its cell given the view and the charge.
_Columns = dict[str, Callable[[Any, Any], object]]
_AMOUNT: _Columns = {"Amount": lambda view, _: money(view.amount, view.currency)}
_STATUS: _Columns = {"Status": lambda view, _: plain(view.status)}
_ORDER: _Columns = {"Reference": lambda _, charge: charge.reference}
_CUSTOMER: _Columns = {"Customer": lambda _, charge: charge.terms.customer or charge.terms.provider_customer}
_MADE: _Columns = {"Made": lambda view, _: when(view.created_at)}


def _add_command(kind: ListKind[Any], description: str, columns: _Columns, own_filters: Collection[str] = ()) -> None:
    status_option = typer.Option(f"--{kind.status_name}", help=f"One of: {', '.join(kind.statuses)}.")

    def command(
        status: Annotated[str | None, status_option] = None,
        reference: Annotated[str | None, typer.Option(help="The order's whole reference.")] = None,
        prefix: Prefix = None,
        customer: Annotated[str | None, typer.Option(help="Your id for them, or the provider's.")] = None,
        charge: Annotated[str | None, typer.Option(help="Our id for the charge, or the provider's.")] = None,
        actor: Annotated[str | None, typer.Option(help="The key or person that asked for it.")] = None,
        currency: OneCurrency = None,
        min_amount: Bound = None,
        max_amount: Bound = None,
        start: From = None,
        end: To = None,
        by: By = "created_at",
        changed_since: ChangedSince = None,
        after_hash: Hash = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: Cursor = None,
        as_json: AsJson = False,
        as_csv: AsCsv = False,
        as_jsonl: AsJsonLines = False,
    ) -> None:
        if as_json + as_csv + as_jsonl > 1:
            raise invalid("--json, --csv and --jsonl", "give at most one of them")
        if cursor and (as_csv or as_jsonl):
            raise invalid("--cursor", "cannot be given for a file, which holds the whole list")
        currency = parse_currency("--currency", currency)
        wanted = ListFilter(
            status=status,
            reference=_name("--reference", reference),
            prefix=_name("--prefix", prefix),
            customer=_name("--customer", customer),
            charge=_name("--charge", charge),
            actor=_name("--actor", actor),
            currency=currency,
            min_amount=parse_bound("--min-amount", min_amount, currency),
            max_amount=parse_bound("--max-amount", max_amount, currency),
            start=typed_time("--from", start),
            end=typed_time("--to", end),
            by=by,
            changed_since=changed_since,
            after_hash=after_hash,
        )

        async def work(services: Services) -> None:
            await _mind_the_hold(services, kind, wanted)
            if as_csv or as_jsonl:
                await _print_file(services, kind, wanted, "csv" if as_csv else "jsonl")
                return
            listed = await list_page(services, kind, wanted, limit, cursor, with_totals=True)
            if as_json:
                print_json(listed.page)
            else:
                _print_page(columns, listed)

        with_ledger(work)

    # Typer makes the options from the signature, so a list has none that it would not understand.
    whole = inspect.signature(command)
    taken = [each for each in whole.parameters.values() if each.name in own_filters or each.name not in _OWN_FILTERS]
    command.__signature__ = whole.replace(parameters=taken)  # type: ignore[attr-defined]
    app.command(kind.name, help=description, rich_help_panel="Look")(command)


def _name(option: str, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise invalid(option, "must not be blank")  # as when a script's variable is not set
    return text and storable(text)


async def _mind_the_hold(services: Services, kind: ListKind[Any], wanted: ListFilter) -> None:
    """A stopped ledger's own database restarts for each command, and stays held until it is served."""
    if hold := await hold_over(services, kind, wanted):
        if hold.cause != "restart":
            raise Refusal(Code.CATCHING_UP, NOT_CAUGHT_UP)
        warn("The database has restarted, and no service has checked it against the provider since.")


async def _print_file(services: Services, kind: ListKind[Any], wanted: ListFilter, file_format: FileFormat) -> None:
    whole = await list_in_full(services, kind, wanted)
    async for text in file_text(services, whole, file_format, with_addresses=True):
        sys.stdout.buffer.write(text.encode())  # UTF-8 in any locale
    sys.stdout.buffer.flush()
    warn(f"{count(whole.count, kind.name.removesuffix('s'))} at position {whole.position}, hash {whole.hash}.")


def _print_page(columns: _Columns, listed: ListResult[Any]) -> None:
    page, entries, selection = listed
    kind, wanted = selection.kind, selection.wanted
    rows: Sequence[Sequence[object]] = [
        [cell(view, entry.charge) for cell in columns.values()] for view, entry in zip(page.data, entries, strict=True)
    ]
    if rows:
        print_table(list(columns), rows, numbers=("Amount", "Refunded", "Tries"))
        say()
    for some_id in page.removed:
        say(f"Removed: {some_id}")
    sums = " + ".join(money(total.amount, total.currency) for total in page.totals or ())
    which = "" if wanted.status or not sums else f" of any {kind.status_name}"
    say(f"{count(page.count or 0, kind.name.removesuffix('s'))}{which}{f', for {sums}' if sums else ''}.")
    if page.next_cursor:
        say(f"{len(rows):,} shown. Use --limit for more, or --csv for all.")


_add_command(
    ORDERS,
    "List orders, each with its state and its last decline.",
    _ORDER
    | {"State": lambda view, _: plain(view.state)}
    | _AMOUNT
    | _CUSTOMER
    | {"Tries": lambda view, _: len(view.attempts), "Last decline": lambda view, _: decline(view.last_failure)}
    | _MADE,
)
_add_command(
    CHARGES,
    "List charges, failed attempts and holds too.",
    {"Charge": lambda view, _: view.id}
    | _ORDER
    | _STATUS
    | _AMOUNT
    | {"Refunded": lambda view, _: money(view.amount_refunded, view.currency) if view.amount_refunded else None}
    | _CUSTOMER
    | _MADE,
)
_add_command(
    REFUNDS,
    "List refunds, each with who asked for it.",
    {"Refund": lambda view, _: view.id} | _ORDER | _STATUS | _AMOUNT | {"By": lambda view, _: refunder(view)} | _MADE,
    own_filters=("charge", "actor"),
)
_add_command(
    DISPUTES,
    "List disputes and inquiries.",
    {"Dispute": lambda view, _: view.id}
    | _ORDER
    | _STATUS
    | _AMOUNT
    | {"Reason": lambda view, _: plain(view.reason or "")}
    | _MADE,
    own_filters=("charge",),
)
