"""Reading what bookkeepers have decided."""

from collections.abc import Iterable

from ledger.books.rules import BOOKS_STREAM, Bookkeeping
from ledger.domain.events.base import Event
from ledger.service.aggregate import Aggregate
from ledger.store.records import Recorded, Store


def _evolve(kept: Bookkeeping, event: Event, stored: Recorded) -> Bookkeeping:
    kept.take(event, stored.position)
    return kept


_BOOKKEEPING = Aggregate(lambda _: Bookkeeping(), _evolve)


def fold_bookkeeping(history: Iterable[Recorded]) -> Bookkeeping:
    return _BOOKKEEPING.fold(Bookkeeping(), history)


async def read_bookkeeping(store: Store) -> Bookkeeping:
    return await _BOOKKEEPING.load(store, BOOKS_STREAM)
