"""Looking at a charge, and at those that wait for a person."""

from typing import Annotated

import typer
from sqlalchemy.exc import DBAPIError

from api.cli.history import print_history
from api.cli.output import print_json, print_table, say, say_or_json, warn
from api.cli.running import Actor, AsJson, caller, whole_list, with_ledger
from api.presenting.display import money
from api.presenting.labels import evidence
from api.wiring import Services
from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import storable
from ledger.domain.values import Choice
from ledger.payments.names import stream_named
from ledger.payments.requests import Resolution
from ledger.payments.views import ReviewView, charge_view
from ledger.service.requests import parse
from projections.books.fees import fee_events
from projections.charges.reviews import list_reviews
from projections.engine.reader import describe_failure

app = typer.Typer()
reviews = typer.Typer(invoke_without_command=True)
app.add_typer(reviews, name="reviews", rich_help_panel="Look")


@app.command(rich_help_panel="Look")
def show(
    name: Annotated[str, typer.Argument(metavar="ID_OR_REFERENCE", help="A reference, or our id or the provider's.")],
    as_json: AsJson = False,
) -> None:
    """Show a charge, and the history of its reference."""

    async def work(services: Services) -> None:
        stream = await stream_named(services.store, storable(name))
        if not ids.is_payment_stream(stream) or not (payment := await services.log.load(stream)).charges:
            raise Refusal(Code.NOT_FOUND, "No charge has this id or reference.")
        if as_json:
            print_json(charge_view(payment, payment.find(name) or payment.charges[-1], services.mode))
            return
        history, fees = await services.store.read_stream(stream), []
        try:
            fees = await fee_events(services.reader, payment)
        except (Refusal, DBAPIError) as error:  # all the rest needs no report
            warn(f"Fees are left out. {describe_failure(error)}")
        print_history(payment, history, fees)

    with_ledger(work)


@reviews.callback()
def list_open_reviews(context: typer.Context, as_json: AsJson = False) -> None:
    """List what waits for a person, or resolve one."""
    if context.invoked_subcommand:
        return
    page = whole_list(list_reviews)
    if as_json:
        print_json(page)
    elif not page.data:
        say("Nothing is waiting for a person.")
    else:
        rows = (
            (r.id, r.reference, money(r.amount, r.currency), evidence(r.evidence), ", ".join(r.choices))
            for r in page.data
        )
        print_table(("Review", "Reference", "Amount", "Evidence", "Choices"), rows, numbers=("Amount",))
        say("Decide with: onceledger reviews resolve REVIEW --choice CHOICE --reason REASON")


@reviews.command()
def resolve(
    review_id: Annotated[str, typer.Argument(metavar="REVIEW")],
    choice: Annotated[Choice, typer.Option()],
    reason: Annotated[str, typer.Option()],
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Record a decision, with your name and reason."""
    resolution = parse(Resolution, {"choice": choice, "reason": reason})
    answer = with_ledger(
        lambda services: services.payments.resolve(caller(actor), review_id, resolution, is_admin=True)
    )
    say_or_json(answer.view_as(ReviewView), as_json, f"Resolved {review_id}: {choice}.")
