"""Pages of what people did, newest first."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, case, exists, func, select, true

from ledger.access.rules import KEYS_STREAM
from ledger.domain.events import cleanups, operations
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.engine.reader import Snapshot
from projections.event_index.actions import ASKED_FOR, IN_BULK, manual_actions

_LONGEST_GAP = timedelta(minutes=1)
_a = manual_actions.c


@dataclass(frozen=True, slots=True)
class ActionFilter:
    after: int
    through: int
    kind: str | None = None
    actor: str | None = None
    stream: str | None = None


class Action(NamedTuple):
    kind: str
    first: Recorded
    is_several_events: bool
    payments: int
    amounts: Mapping[str, int]


async def latest_actions(snapshot: Snapshot, wanted: ActionFilter, limit: int) -> list[Action]:
    """The last `limit` that began above position `after` and up to `through`, newest first."""
    in_order: dict[str, Any] = {"partition_by": (_a.actor, _a.kind), "order_by": _a.first_position}
    gap = _a.first_at - func.max(_a.last_at).over(**in_order, rows=(None, -1))
    rows = select(manual_actions, case((_a.kind.in_(IN_BULK) & (gap <= _LONGEST_GAP), 0), else_=1).label("begins"))
    rows = rows.where(await _by_people(snapshot), _a.kind == wanted.kind if wanted.kind else true())
    row = rows.where(_a.actor == wanted.actor if wanted.actor else true()).subquery().c
    number = func.sum(row.begins).over(partition_by=(row.actor, row.kind), order_by=row.first_position)
    part = select(*row, number.label("number")).subquery().c
    action = (
        select(part.kind, part.actor, func.sum(part.payments).label("payments"))
        .add_columns(func.min(part.first_position).label("start"), func.max(part.last_position).label("end"))
        .add_columns(func.array_agg(part.currency).label("currencies"), func.array_agg(part.amount).label("amounts"))
        .group_by(part.actor, part.kind, part.number)
        .subquery()
        .c
    )
    query = select(*action).where(action.start > wanted.after, action.start <= wanted.through)
    if wanted.stream:
        its_own = and_(events.c.actor == action.actor, events.c.position.between(action.start, action.end))
        query = query.where(exists().where(events.c.stream == wanted.stream, its_own))
    found = await snapshot.rows(query.order_by(action.start.desc()).limit(limit))
    firsts = await snapshot.rows(select(events).where(events.c.position.in_([one.start for one in found])))
    first_at = {event.position: Recorded._make(event) for event in firsts}
    actions = []
    for one in found:
        first, amounts = first_at[one.start], Counter[str]()
        for currency, amount in zip(one.currencies, one.amounts, strict=True):
            amounts.update({currency: int(amount)} if currency else {})
        for total in await _planned_totals(snapshot, first):
            amounts[total.currency] = total.amount
        actions.append(Action(one.kind, first, one.end > one.start, int(one.payments), dict(sorted(amounts.items()))))
    return actions


async def read_choices(snapshot: Snapshot) -> tuple[Collection[str], Collection[str]]:
    """The kinds of action that people took, and who they were."""
    rows = await snapshot.rows(select(_a.kind, _a.actor).distinct().where(await _by_people(snapshot)))
    return {row.kind for row in rows}, {row.actor for row in rows}


async def _by_people(snapshot: Snapshot) -> ColumnElement[bool]:
    """A name is a program's only while an `app` or `guard` key has it, and only for what such a key may ask."""
    made: dict[str, tuple[str, int]] = {}
    revoked: dict[str, int] = {}
    for recorded in map(Recorded._make, await snapshot.rows(select(events).where(events.c.stream == KEYS_STREAM))):
        match recorded.decode():
            case operations.ApiKeyCreated(role="app" | "guard", key_id=key_id, name=name):
                made[key_id] = name, recorded.position
            case operations.ApiKeyRevoked(key_id=key_id):
                revoked[key_id] = recorded.position
    lives = ((name, start, revoked.get(key_id, snapshot.position)) for key_id, (name, start) in made.items())
    programs = (_a.kind.in_(ASKED_FOR) & (_a.actor == name) & _a.first_position.between(a, b) for name, a, b in lives)
    return and_(true(), *(~program for program in programs))


async def _planned_totals(snapshot: Snapshot, recorded: Recorded) -> Sequence[cleanups.CleanupTotal]:
    if recorded.type not in ("CleanupPlanned", "CleanupApplied"):
        return ()
    (first,) = await snapshot.rows(select(events).where(events.c.stream == recorded.stream, events.c.version == 1))
    plan = Recorded._make(first).decode()
    return plan.totals if isinstance(plan, cleanups.CleanupPlanned) else ()
