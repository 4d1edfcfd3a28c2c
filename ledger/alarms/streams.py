"""The alarm is a stream in the log, so it is raised once however many instances watch."""

from ledger.alarms.rules import (
    ALARMS_STREAM,
    Alarms,
    evolve_alarms,
)
from ledger.service.aggregate import Aggregate
from ledger.store.records import Store

_ALARMS = Aggregate(lambda _: Alarms(), lambda alarms, event, stored: evolve_alarms(alarms, event, stored.occurred_at))


async def load_alarms(store: Store) -> Alarms:
    return await _ALARMS.load(store, ALARMS_STREAM)
