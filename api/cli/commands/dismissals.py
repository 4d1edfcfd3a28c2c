"""Saying that a group is no duplicate, and taking that back."""

from typing import Annotated

import typer

from api.cli.output import print_json, print_table, say, say_or_json, when
from api.cli.running import Actor, AsJson, Reason, caller, whole_list, with_ledger
from api.presenting.display import money
from api.presenting.labels import count
from api.workflows import dismissals
from ledger.service.requests import parse
from projections.duplicates.dismissed import list_dismissed
from projections.duplicates.report import GroupView

app = typer.Typer(help="Groups that a person judged to be no duplicates.", no_args_is_help=True)

GroupId = Annotated[str, typer.Argument(metavar="GROUP", help="Its id, which begins dup_.")]


@app.command()
def add(group_id: GroupId, reason: Reason, actor: Actor = None, as_json: AsJson = False) -> None:
    """Take a group off the report, and out of every cleanup."""
    request = parse(dismissals.Dismissal, {"reason": reason})
    answer = with_ledger(lambda s: dismissals.dismiss(s.log, s.reader, caller(actor), group_id, request))
    view = answer.view_as(GroupView)
    done = f"Dismissed {count(len(view.duplicates), 'charge')}, {money(view.excess, view.currency)}."
    say_or_json(view, as_json, done, f"To undo it: onceledger dismissals undo {group_id} --reason REASON")


@app.command()
def undo(group_id: GroupId, reason: Reason, actor: Actor = None, as_json: AsJson = False) -> None:
    """Have a dismissed group's charges graded again."""
    request = parse(dismissals.Undoing, {"reason": reason})
    answer = with_ledger(lambda s: dismissals.undo(s.log, s.reader, caller(actor), group_id, request))
    view = answer.view_as(dismissals.Undone)
    charges = count(len(view.charges), "charge")
    say_or_json(view, as_json, f"The report weighs {charges} again. See: onceledger duplicates")


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the dismissed charges, each with its group and the reason."""
    page = whole_list(list_dismissed)
    if as_json:
        print_json(page)
    elif page.data:
        rows = (
            (group, c.id, when(c.created_at), c.reference, money(c.amount_captured, c.currency), reason)
            for group, c, reason in ((each.group, each.charge, each.reason) for each in page.data)
        )
        print_table(("Group", "Charge", "Made", "Reference", "Amount", "Reason"), rows, numbers=("Amount",))
    else:
        say("Nothing is dismissed.")
