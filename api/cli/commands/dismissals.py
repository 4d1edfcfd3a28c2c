"""Saying that a group is no duplicate, and taking that back."""

from typing import Annotated

import typer

from api.cli.output import print_json, print_table, say
from api.cli.running import Actor, AsJson, all_pages, caller, with_ledger
from api.presenting.display import local_time, money
from api.presenting.labels import count
from api.settings import load_settings
from api.wiring import Services
from api.workflows import dismissals
from ledger.service.requests import parse
from projections.duplicates.report import GroupView
from projections.engine.reader import MAX_LIMIT, Page

app = typer.Typer()
group = typer.Typer(help="Groups that a person judged to be no duplicates.", no_args_is_help=True)
app.add_typer(group, name="dismissals", rich_help_panel="Incident")

GroupId = Annotated[str, typer.Argument(metavar="GROUP", help="Its id, which begins dup_.")]
Reason = Annotated[str, typer.Option(help="Recorded in the log, for good.")]


@group.command()
def add(group_id: GroupId, reason: Reason, actor: Actor = None, as_json: AsJson = False) -> None:
    """Take a group off the report, and out of every cleanup."""
    request = parse(dismissals.Dismissal, {"reason": reason})
    answer = with_ledger(lambda s: dismissals.dismiss(s.log, s.reader, caller(actor), group_id, request))
    view = GroupView.model_validate_json(answer.body)
    if as_json:
        print_json(view)
    else:
        say(f"Dismissed {count(len(view.duplicates), 'charge')}, {money(view.excess, view.currency)}.")
        say(f"To undo it: onceledger dismissals undo {group_id} --reason REASON")


@group.command()
def undo(group_id: GroupId, reason: Reason, actor: Actor = None, as_json: AsJson = False) -> None:
    """Have a dismissed group's charges graded again."""
    request = parse(dismissals.Undoing, {"reason": reason})
    answer = with_ledger(lambda s: dismissals.undo(s.log, s.reader, caller(actor), group_id, request))
    view = dismissals.Undone.model_validate_json(answer.body)
    if as_json:
        print_json(view)
    else:
        say(f"The report weighs {count(len(view.charges), 'charge')} again. See: onceledger duplicates")


@group.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the dismissed charges, each with its group and the reason."""

    async def work(services: Services) -> Page[dismissals.DismissedCharge]:
        async with services.reader.snapshot() as snapshot:
            return await all_pages(lambda cursor: dismissals.list_dismissed(snapshot, MAX_LIMIT, cursor))

    page, zone = with_ledger(work), load_settings().timezone
    if as_json:
        print_json(page)
    elif page.data:
        rows = (
            (group, c.id, local_time(c.created_at, zone), c.reference, money(c.amount_captured, c.currency), reason)
            for group, c, reason in ((each.group, each.charge, each.reason) for each in page.data)
        )
        print_table(("Group", "Charge", "Made", "Reference", "Amount", "Reason"), rows, numbers=("Amount",))
    else:
        say("Nothing is dismissed.")
