"""The books."""

import typer

from api.cli.output import print_csv, print_json, print_table, say
from api.cli.running import AsCsv, AsJson, with_ledger
from api.display import money
from api.services import Services
from ledger.domain.money import major_units
from projections.balances.report import BalanceView, read_balances
from projections.reader import Page

app = typer.Typer()


@app.command(rich_help_panel="Look")
def balances(as_json: AsJson = False, as_csv: AsCsv = False) -> None:
    """Show each account's balance."""

    async def work(services: Services) -> Page[BalanceView]:
        async with services.reader.snapshot() as snapshot:
            return await read_balances(snapshot)

    page = with_ledger(work)
    if as_json:
        print_json(page)
    elif as_csv:
        rows = (
            (b.account, b.currency, *(major_units(n, b.currency) for n in (b.debits, b.credits, b.balance)))
            for b in page.data
        )
        print_csv([("account", "currency", "debits", "credits", "balance"), *rows])
    else:
        print_balances(page)


def print_balances(page: Page[BalanceView]) -> None:
    figures = ("Debits", "Credits", "Balance")
    rows = ((b.account, *(money(n, b.currency) for n in (b.debits, b.credits, b.balance))) for b in page.data)
    print_table(("Account", *figures), rows, numbers=figures)
    say(f"At position {page.position:,}.")
