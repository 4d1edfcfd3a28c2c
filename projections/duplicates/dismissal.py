"""A person's word that a group's charges are no duplicates."""

import asyncio
from collections import defaultdict

from pydantic import ConfigDict

from ledger.domain.events.charges import DuplicateDismissed
from ledger.domain.refusals import Code, Refusal
from ledger.service.log import Answer, Caller, Log, Plan, payment_write
from ledger.service.requests import Body, Reason
from ledger.store.records import Write
from projections.duplicates.report import group_views, live_groups
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, MAX_WINDOW_SECONDS, DuplicateFilter, Group, window_in
from projections.reader import Reader, Snapshot

_STREAMS_AT_ONCE = 500


class Dismissal(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The customer bought two."}]})

    reason: Reason


async def dismiss(log: Log, reader: Reader, caller: Caller, group_id: str, request: Dismissal) -> Answer:
    """Marks each of the group's duplicates, all or none. The answer is the group as it was."""

    async def plan() -> Plan:
        async with reader.snapshot() as snapshot:
            group = await _find(snapshot, group_id)
            (view,) = await group_views(snapshot, [group])
        by_stream = defaultdict(list)
        for charge in group.duplicates:
            by_stream[charge.stream].append(charge.id)

        async def write(stream: str) -> Write:
            payment = await log.load(stream)
            events = [
                DuplicateDismissed(charge_id=charge_id, group_id=group_id, reason=request.reason)
                for charge_id in by_stream[stream]
                if not payment.charge(charge_id).dismissed
            ]
            return payment_write(payment, events, log.now())[1]

        streams, writes = list(by_stream), list[Write]()
        for start in range(0, len(streams), _STREAMS_AT_ONCE):
            writes += await asyncio.gather(*map(write, streams[start : start + _STREAMS_AT_ONCE]))
        return Plan(writes, Answer.of(200, view))

    return await log.command(caller, plan)


async def _find(snapshot: Snapshot, group_id: str) -> Group:
    own = window_in(group_id)
    if own is not None and own <= MAX_WINDOW_SECONDS:
        for window in (DEFAULT_WINDOW_SECONDS, own):
            for group in await live_groups(snapshot, DuplicateFilter(window_seconds=window)):
                if group.window_seconds == own and group.id == group_id:
                    return group
    detail = "No group has this id now. An id changes with the group's members: read the duplicates again."
    raise Refusal(Code.NOT_FOUND, detail)
