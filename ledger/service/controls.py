"""Reading the pause and the flags."""

from ledger.domain.controls import CONTROLS_STREAM, Controls, evolve_controls
from ledger.store.records import Store


async def read_controls(store: Store) -> Controls:
    controls = Controls()
    for recorded in await store.read_stream(CONTROLS_STREAM):
        controls = evolve_controls(controls, recorded.decode(), recorded.actor, recorded.occurred_at)
    return controls
