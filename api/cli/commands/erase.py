"""Erasing email addresses."""

from typing import Annotated

import typer

from api.cli.output import print_json, say
from api.cli.running import Actor, AsJson, caller, with_ledger
from ledger.service.requests import parse
from projections import erasure

app = typer.Typer()


@app.command(rich_help_panel="Data")
def erase(
    reason: Annotated[str, typer.Option(help="Kept for ever, so leave personal details out.")],
    customer: Annotated[str | None, typer.Option(metavar="ID", help="Every address on their charges.")] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="One address, as for a guest.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Erase a customer's or a guest's email address, for good."""
    request = parse(erasure.NewErasure, {"customer": customer, "email": email and email.strip(), "reason": reason})
    answer = with_ledger(lambda services: erasure.erase(services.log, services.reader, caller(actor), request))
    view = erasure.ErasureView.model_validate_json(answer.body)
    if as_json:
        print_json(view)
    elif view.addresses:
        say(f"Erased {view.addresses} address{'es' if view.addresses > 1 else ''} ({view.id}).")
    else:
        say(f"No address was stored{', and this one now never will be' if email else ''} ({view.id}).")
