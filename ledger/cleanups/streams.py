"""Reading a cleanup's two streams."""

from collections.abc import Sequence
from typing import cast

from ledger.cleanups.apologies.rules import APOLOGIES_PREFIX, Apologies
from ledger.cleanups.rules import CLEANUP_PREFIX, Cleanup
from ledger.domain.events.cleanups import CleanupPlanned
from ledger.domain.refusals import not_found
from ledger.domain.text import is_storable
from ledger.store.records import Recorded, Store


async def load_cleanup(store: Store, cleanup_id: str) -> Cleanup:
    history = await store.read_stream(CLEANUP_PREFIX + cleanup_id) if is_storable(cleanup_id) else ()
    if not history:
        raise not_found("cleanup")
    return fold_cleanup(history)


def fold_cleanup(history: Sequence[Recorded]) -> Cleanup:
    first, *rest = history
    cleanup = Cleanup(cast(CleanupPlanned, first.decode()), first.occurred_at, first.actor)
    for recorded in rest:
        cleanup.evolve(recorded.decode())
    return cleanup


async def load_apologies(store: Store, cleanup_id: str) -> Apologies:
    apologies = Apologies(APOLOGIES_PREFIX + cleanup_id)
    await catch_up(store, apologies)
    return apologies


async def catch_up(store: Store, apologies: Apologies) -> None:
    for recorded in (await store.read_stream(apologies.stream))[apologies.version :]:
        apologies.evolve(recorded.decode(), recorded.occurred_at)
