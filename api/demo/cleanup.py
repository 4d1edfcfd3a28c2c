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
    say()
    say("Now to undo the naive job's damage, starting from the provider's export.")
    await stage.command("import", "payments.csv")
    await stage.command("cleanup", "plan")
    (plan,) = (await list_cleanups(stage.services.reader)).data
    await stage.command("cleanup", "apply", plan.id)
    await stage.command("cleanup", "preview", plan.id)

    async def done() -> bool:
        return (await cleanups.show(stage.services, plan.id)).status == "done"

    await stage.until(done)
    heading("The provider's books, afterwards")
    print_books(books)
    say(f"Still taken in excess: {money(overcharged(books, 'naive') + overcharged(books, 'once'), CURRENCY)}.")
