"""Dropping a bad backlog, or only its look-alikes, which the reports have to find."""

from collections.abc import Callable

from api.wiring import Services
from ledger.backlog.commands import cancel_look_alikes, cancel_period
from ledger.backlog.requests import CancelPending
from ledger.service.runner import Answer, Caller
from projections.duplicates.waiting import waiting_look_alikes


async def cancel_pending(
    services: Services,
    caller: Caller,
    request: CancelPending,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Answer:
    if first := await services.log.first_answer(caller):
        return first
    if not request.look_alikes:
        return await cancel_period(services.log, services.database, caller, request, progress)
    async with services.reader.snapshot(at_least=await services.store.head()) as snapshot:
        found = await waiting_look_alikes(snapshot, request.window)
    sets = [{charge.id: charge.stream for charge in some} for some in found]
    return await cancel_look_alikes(services.log, caller, request, sets, progress)
