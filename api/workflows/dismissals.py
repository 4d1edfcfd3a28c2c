"""A person's word that a group's charges are no duplicates, and taking it back."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from pydantic import ConfigDict, Field
from sqlalchemy import select

from ledger.domain.events import PaymentEvent
from ledger.domain.events.charges import DismissalUndone, DuplicateDismissed
from ledger.domain.payment import Charge
from ledger.domain.refusals import Code, Refusal
from ledger.payments.repository import PaymentRepository, payment_write
from ledger.service.requests import Body, Reason
from ledger.service.runner import Answer, Caller, Plan
from ledger.service.views import View
from ledger.store.records import Write
from projections.charges.table import charges
from projections.duplicates.report import find_group, group_views
from projections.duplicates.rules import window_in
from projections.engine.reader import Reader

_c = charges.c


class Dismissal(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The customer bought two."}]})

    reason: Reason


class Undoing(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"reason": "The customer bought only one."}]})

    reason: Reason


class Undone(View):
    group: str
    charges: list[str] = Field(description="The ids of those that are graded again.")


async def dismiss(log: PaymentRepository, reader: Reader, caller: Caller, group_id: str, request: Dismissal) -> Answer:
    """Marks each of the group's duplicates, all or none. The answer is the group as it was."""

    async def plan() -> Plan:
        async with reader.snapshot() as snapshot:
            group = await find_group(snapshot, group_id)
            (view,) = await group_views(snapshot, [group])
        beside = group.keep.id if group.confidence == "possible" else None

        def mark(charge: Charge) -> PaymentEvent | None:
            if charge.dismissal and charge.dismissal.group_id == group_id:
                return None
            return DuplicateDismissed(
                charge_id=charge.id, group_id=group_id, reason=request.reason, beside_charge_id=beside
            )

        return Plan(await _writes(log, ((c.stream, c.id) for c in group.duplicates), mark), Answer.of(200, view))

    return await log.command(caller, plan)


async def undo(log: PaymentRepository, reader: Reader, caller: Caller, group_id: str, request: Undoing) -> Answer:
    async def plan() -> Plan:
        query = select(_c.stream, _c.id).where(_c.dismissed, _c.dismissed_in == group_id).order_by(_c.created_at)
        async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
            rows = await snapshot.rows(query) if window_in(group_id) is not None else []
        if not rows:
            raise Refusal(Code.NOT_FOUND, "No charge is dismissed under this group's id. Read the dismissals again.")

        def unmark(charge: Charge) -> PaymentEvent | None:
            if charge.dismissal and charge.dismissal.group_id == group_id:
                return DismissalUndone(charge_id=charge.id, group_id=group_id, reason=request.reason)
            return None

        writes = await _writes(log, ((row.stream, row.id) for row in rows), unmark)
        return Plan(writes, Answer.of(200, Undone(group=group_id, charges=[row.id for row in rows])))

    return await log.command(caller, plan)


async def _writes(
    log: PaymentRepository, named: Iterable[tuple[str, str]], event_for: Callable[[Charge], PaymentEvent | None]
) -> list[Write]:
    """`named` has each charge's stream and id."""
    by_stream = defaultdict(list)
    for stream, charge_id in named:
        by_stream[stream].append(charge_id)
    writes = []
    for stream, payment in (await log.load_many(by_stream)).items():
        events = [event for charge_id in by_stream[stream] if (event := event_for(payment.charge(charge_id)))]
        writes.append(payment_write(payment, events, log.now())[1])
    return writes
