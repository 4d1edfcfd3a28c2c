"""Reading what bookkeepers have decided."""

from collections.abc import Iterable

from ledger.books.rules import BOOKS_STREAM, Bookkeeping
from ledger.store.records import Recorded, Store


def fold_bookkeeping(history: Iterable[Recorded]) -> Bookkeeping:
    kept = Bookkeeping()
    for recorded in history:
        kept.take(recorded.decode(), recorded.position)
    return kept


async def read_bookkeeping(store: Store) -> Bookkeeping:
    return fold_bookkeeping(await store.read_stream(BOOKS_STREAM))
