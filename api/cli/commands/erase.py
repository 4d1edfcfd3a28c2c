"""Erasing email addresses."""

import sys
from functools import partial
from typing import Annotated

import typer

from api.cli.output import print_json, say
from api.cli.running import Actor, AsJson, Reason, caller, with_ledger
from api.wiring import Services
from api.workflows import erasures
from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import parse
from ledger.service.runner import Answer

app = typer.Typer()


@app.command(rich_help_panel="Data")
def erase(
    reason: Reason,
    customer: Annotated[str | None, typer.Option(metavar="ID", help="Every address on their charges.")] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="One address, as for a guest.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase several addresses without asking.")] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Erase a customer's or a guest's email address, for good."""
    request = parse(erasures.NewErasure, {"customer": customer, "email": email, "all": yes, "reason": reason})

    async def work(services: Services) -> Answer:
        run = partial(erasures.erase, services.log, services.reader, caller(actor))
        try:
            return await run(request)
        except Refusal as refusal:
            if refusal.code is not Code.SEVERAL_ADDRESSES:
                raise
            several = (
                f"This customer's charges carry {refusal.members['addresses']} addresses, perhaps of several people."
            )
        if not sys.stdin.isatty():
            raise Refusal(Code.SEVERAL_ADDRESSES, f"{several} Name one with --email, or add --yes to erase them all.")
        typer.confirm(f"{several} Erase them all, for good?", abort=True, err=True)
        return await run(request.model_copy(update={"all": True}))

    view = with_ledger(work).view_as(erasures.ErasureView)
    if as_json:
        print_json(view)
        return
    if view.addresses:
        say(f"Erased {view.addresses} address{'es' if view.addresses > 1 else ''} ({view.id}).")
    else:
        say(f"No address was stored{', and this one now never will be' if email else ''} ({view.id}).")
    say("Not reached:", *(f"  {place}" for place in view.not_reached))
