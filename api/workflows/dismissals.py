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
from ledger.payments.views import ChargeView, charge_view
from ledger.service.requests import Body, Reason
from ledger.service.runner import Answer, Caller, Plan
from ledger.service.views import View
from ledger.store.records import Write
from projections.charges.listing import page_of_rows
from projections.charges.table import charges
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS
from projections.duplicates.report import group_views, live_groups
from projections.duplicates.rules import MAX_WINDOW_SECONDS, DuplicateFilter, Group, window_in
from projections.engine.reader import Page, Reader, Snapshot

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


class DismissedCharge(View):
    group: str = Field(description="The id that the group had. It is what undoes the dismissal.")
    reason: str
    charge: ChargeView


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


async def list_dismissed(snapshot: Snapshot, limit: int, cursor: str | None = None) -> Page[DismissedCharge]:
    """Newest charge first."""
    rows, next_cursor = await page_of_rows(snapshot, [_c.dismissed], limit, cursor)
    payments = await snapshot.payments(row.stream for row in rows)
    found = ((payments[row.stream], payments[row.stream].charge(row.id)) for row in rows)
    return Page[DismissedCharge](
        data=[
            DismissedCharge(group=word.group_id, reason=word.reason, charge=charge_view(payment, charge, snapshot.mode))
            for payment, charge in found
            if (word := charge.dismissal)
        ],
        next_cursor=next_cursor,
        position=snapshot.position,
        stale=snapshot.stale,
    )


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


async def find_group(snapshot: Snapshot, group_id: str) -> Group:
    own = window_in(group_id)
    if own is not None and own <= MAX_WINDOW_SECONDS:
        for window in (DEFAULT_WINDOW_SECONDS, own):
            groups = await live_groups(snapshot, DuplicateFilter(window_seconds=window))
            for group in groups + DuplicateFilter(window_seconds=window, look_alikes=True).select(groups):
                if group.window_seconds == own and group.id == group_id:
                    return group
    detail = "No group has this id now. An id changes with the group's members: read the duplicates again."
    raise Refusal(Code.NOT_FOUND, detail)
