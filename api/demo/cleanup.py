"""The second act: the naive job's damage, undone with the commands that an engineer would type."""

from api.cli.output import heading, say
from api.demo.orders import CURRENCY
from api.demo.provider_books import overcharged, print_books, write_export
from api.demo.stage import Stage
from api.presenting.display import money
from api.workflows import cleanups
from projections.cleanups.reading import list_cleanups


async def play_cleanup(stage: Stage) -> None:
    books = stage.services.sandbox.books
    write_export(books, stage.folder / "payments.csv")
    heading("Undoing the first run's damage, from the provider's export (the output is shortened)")
    await stage.command("import", "payments.csv", only="Imported")
    await stage.command("cleanup", "plan", only="Would refund")
    (plan,) = (await list_cleanups(stage.services.reader)).data
    await stage.command("cleanup", "apply", plan.id, only="Refunded")
    await stage.command("cleanup", "preview", plan.id)

    async def done() -> bool:
        return (await cleanups.show(stage.services, plan.id)).status == "done"

    await stage.until(done)
    heading("The provider's books, afterwards")
    print_books(books)
    say(f"Still taken in excess: {money(overcharged(books, 'direct') + overcharged(books, 'guarded'), CURRENCY)}.")
