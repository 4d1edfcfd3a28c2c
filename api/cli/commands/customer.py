"""One person's data."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import print_json, warn
from api.cli.running import with_ledger
from api.workflows.customer_exports import NewCustomerExport, export_customer
from ledger.domain.refusals import invalid
from ledger.embedded.new_file import new_file
from ledger.service.requests import parse

app = typer.Typer(help="Answer a person who asks what is held on them.", no_args_is_help=True)


@app.command()
def export(
    customer: Annotated[str | None, typer.Option(metavar="ID", help="Every charge of this customer.")] = None,
    email: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Every charge with this address. Repeatable.")
    ] = None,
    is_one_person: Annotated[
        bool, typer.Option("--all", help="You have checked that all the customer's charges are one person's.")
    ] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file, which only you can read.")] = None,
) -> None:
    """Print all that is held on one person, as JSON."""
    request = parse(NewCustomerExport, {"customer": customer, "emails": email or [], "all": is_one_person})
    if output and output.exists():
        raise invalid("--output", f"{output} exists. Name a new file")
    view = with_ledger(lambda services: export_customer(services.log, services.reader, request))
    if output:
        with new_file(output) as file:
            file.write(f"{view.model_dump_json(indent=2)}\n".encode())
    else:
        print_json(view)
    warn(f"Charges: {len(view.charges):,}. Addresses: {len(view.emails):,}. Not included:")
    warn(*(f"  {note}" for note in view.not_included))
