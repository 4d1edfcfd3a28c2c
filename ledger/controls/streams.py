"""Reading how the pause, the hold and the flags stand."""

from dataclasses import replace

from ledger.controls.rules import (
    CONTROLS_STREAM,
    Controls,
    evolve_controls,
)
from ledger.service.aggregate import Aggregate
from ledger.store.records import Store

_CONTROLS = Aggregate(
    lambda _: Controls(),
    lambda controls, event, stored: evolve_controls(controls, event, stored.actor, stored.occurred_at),
)


async def read_controls(store: Store) -> Controls:
    # The hold first: a pause that takes its place is recorded before it ends.
    hold = await store.holds.read()
    return replace(await _CONTROLS.load(store, CONTROLS_STREAM), hold=hold)
