"""Reading a cleanup's two streams."""

from ledger.cleanups.apologies.rules import APOLOGIES_PREFIX, Apologies
from ledger.cleanups.rules import CLEANUP_PREFIX, Cleanup
from ledger.domain.refusals import not_found
from ledger.domain.text import is_storable
from ledger.service.aggregate import Aggregate
from ledger.store.records import Store

# A cleanup begins with its plan.
CLEANUPS = Aggregate[Cleanup | None](
    lambda _: None,
    lambda cleanup, event, stored: (
        cleanup.evolve(event, stored.actor) if cleanup else Cleanup(event, stored.occurred_at, stored.actor)
    ),
)
_APOLOGIES = Aggregate(Apologies, lambda apologies, event, stored: apologies.evolve(event, stored.occurred_at))


async def load_cleanup(store: Store, cleanup_id: str) -> Cleanup:
    if is_storable(cleanup_id) and (cleanup := await CLEANUPS.load(store, CLEANUP_PREFIX + cleanup_id)):
        return cleanup
    raise not_found("cleanup")


async def load_apologies(store: Store, cleanup_id: str) -> Apologies:
    return await _APOLOGIES.load(store, APOLOGIES_PREFIX + cleanup_id)
