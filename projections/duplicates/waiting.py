"""Waiting charges that would repeat another under a new reference, which the ledger cannot refuse by itself."""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import and_, case, func, or_, select

from ledger.service.views import View
from projections.charges.table import charges
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, Candidate, payer_name
from projections.duplicates.candidates import candidates_around
from projections.duplicates.clusters import Charges, payer_runs
from projections.duplicates.links import Links
from projections.duplicates.rules import BY_TIME_AND_ID, alike_but_for_reference
from projections.engine.reader import Snapshot

LOOK_ALIKES_SHOWN = 20

_c = charges.c
# A debit that is on its way, or a hold that is being captured, is pending too, but the provider has its charge.
_WAITS = and_(_c.pending_since.is_not(None), _c.status == "pending", _c.made_here, _c.provider_charge_id.is_(None))
_IS_NOT_DEAD = _c.status.not_in(("failed", "canceled"))


class LookAlike(View):
    """One payer's charges of one amount, some of them still waiting."""

    customer: str
    amount: int
    currency: str
    waiting: int
    succeeded: int = Field(description="Or under way at the provider, since ten minutes before the first that waits.")
    first_reference: str
    last_reference: str


class LookAlikes(View):
    look_alikes: list[LookAlike] = Field(description=f"The largest {LOOK_ALIKES_SHOWN} groups.")
    look_alike_charges: int = Field(description="How many waiting charges would each repeat another, in all groups.")
    close_look_alike_charges: int = Field(
        description="Those of them that are close in time and alike in all but the reference. "
        "`cancel-pending` with `look_alikes` drops these."
    )


class _Neighbourhood(NamedTuple):
    charges: Charges
    waiting: set[str]

    def waiting_in(self, some: Charges) -> Charges:
        return [charge for charge in some if charge.id in self.waiting]

    def repeats(self, sets: Iterable[Charges]) -> int:
        return sum(min(len(self.waiting_in(some)), len(some) - 1) for some in sets)

    def look_alikes(self, window_seconds: int) -> list[Charges]:
        """One that has gone back pays for nothing, but still links a loop's last try to its first."""
        sets = alike_but_for_reference(self.charges, window_seconds)
        return [[charge for charge in some if charge.left > 0] for some in sets if self.waiting_in(some)]

    def same_payer_and_amount(self, close: set[str]) -> Iterator[Charges]:
        """Those that wait would all be sent at once, however far apart they were asked for."""
        for run in payer_runs([charge for charge in self.charges if charge.left > 0], timedelta.max, BY_TIME_AND_ID):
            if waiting := self.waiting_in(run.charges):
                start = waiting[0].created_at - timedelta(seconds=DEFAULT_WINDOW_SECONDS)
                if len(some := [c for c in run.charges if c.created_at >= start or c.id in close]) > 1:
                    yield some


async def waiting_look_alikes(snapshot: Snapshot, window_seconds: int) -> list[Charges]:
    """Each set is alike in all but the reference, and has a charge that waits."""
    return await asyncio.to_thread((await _read(snapshot, window_seconds)).look_alikes, window_seconds)


async def read_look_alikes(snapshot: Snapshot) -> LookAlikes:
    """A warning, so it is wider than what may be dropped: nothing but another payer or amount rules a charge out."""
    return await asyncio.to_thread(_summary, await _read(snapshot, DEFAULT_WINDOW_SECONDS))


def _summary(near: _Neighbourhood) -> LookAlikes:
    def view(some: Charges) -> LookAlike:
        waiting = near.waiting_in(some)
        references = [charge.reference or "" for charge in waiting]
        return LookAlike(
            customer=waiting[0].customer or payer_name(waiting[0]),
            amount=some[0].amount,
            currency=some[0].currency,
            waiting=len(waiting),
            succeeded=len(some) - len(waiting),
            first_reference=min(references),
            last_reference=max(references),
        )

    close = near.look_alikes(DEFAULT_WINDOW_SECONDS)
    wider = near.same_payer_and_amount({charge.id for some in close for charge in some})
    sets = sorted(wider, key=lambda some: (-len(some), payer_name(some[0]), some[0].amount))
    return LookAlikes(
        look_alikes=[view(some) for some in sets[:LOOK_ALIKES_SHOWN]],
        look_alike_charges=near.repeats(sets),
        close_look_alike_charges=near.repeats(close),
    )


async def _read(snapshot: Snapshot, window_seconds: int) -> _Neighbourhood:
    """Only the charges that share an amount and a name with another, so a billing run that waits costs one scan."""
    oldest = await snapshot.connection.scalar(select(func.min(_c.created_at)).where(_WAITS))
    if oldest is None:
        return _Neighbourhood([], set())
    has_twin = (
        and_(name.is_not(None), func.count().over(partition_by=(name, _c.amount, _c.currency)) > 1)
        for name in (_c.customer, _c.provider_customer, _c.payer)
    )
    left = case((_c.amount_captured > 0, _c.amount_left), else_=_c.amount).label("left")
    facts = [_c[name] for name in Candidate._fields if name in _c]
    recent = (
        select(*facts, left, _WAITS.label("waits"), or_(*has_twin).label("has_twin"))
        .where(_c.created_at >= oldest - timedelta(seconds=window_seconds), _IS_NOT_DEAD)
        .subquery()
    )
    rows = await snapshot.rows(select(recent).where(recent.c.has_twin))
    found = {
        row.id: Candidate(
            provider_id=row.id, person=None, **{fact.name: getattr(row, fact.name) for fact in (*facts, left)}
        )
        for row in rows
    }
    if returned := [charge.id for charge in found.values() if charge.left <= 0]:
        found |= {charge.id: charge for charge in await candidates_around(snapshot, returned, window_seconds)}
    return _Neighbourhood(_with_persons(found.values()), {row.id for row in rows if row.waits})


def _with_persons(some: Collection[Candidate]) -> Charges:
    """And without cards. One that waits has none yet, so a card could only part it from the charge that it repeats."""
    people = Links[str]()
    for charge in some:
        if charge.customer and charge.provider_customer:
            people.link(charge.customer, charge.provider_customer)
    return [
        c._replace(fingerprint=None, person=(name := c.customer or c.provider_customer) and people.root(name))
        for c in some
    ]
