"""Folding the log, or an export of it, up to a cut. No projection's table is read."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import BinaryIO

from pydantic import Field

from ledger.domain import ids
from ledger.domain.payment import Payment
from ledger.domain.refusals import Code, Refusal
from ledger.payments.names import stored_reference, stream_named
from ledger.payments.views import ChargeView, charge_view
from ledger.service.identity import LEDGER_STREAM, identity_in
from ledger.service.views import View
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded
from ledger.store.scan import scan
from projections.audit.chain import Batches, Chain
from projections.audit.export import read_export
from projections.audit.faults import Fault
from projections.audit.spool import EventSpool
from projections.audit.trial_balance import TrialBalance
from projections.books.report import Balances
from projections.engine.changes import Change, ChangeReader, Histories, apply
from projections.engine.cuts import beyond_the_end, require_credible_time, require_one_cut, resolve_cut
from projections.engine.reader import Page
from projections.engine.rebuild import Progress


@dataclass(frozen=True, slots=True)
class Cut:
    """With neither, the whole log."""

    at_position: int | None = None
    as_of: datetime | None = None

    def admits(self, event: Recorded) -> bool:
        if self.at_position is not None:
            return event.position <= self.at_position
        return self.as_of is None or event.recorded_at <= self.as_of


class ReplayStep(View):
    position: int
    type: str
    occurred_at: datetime
    recorded_at: datetime
    actor: str
    charge: ChargeView = Field(description="As it stood after this event.")


async def balances_in_database(store: PostgresStore, cut: Cut, progress: Progress = lambda *_: None) -> Balances:
    last = await _last_position(store, cut)
    balances = await _balances(_changes(Chain().sound(scan(store.database, 0, last)), store), last, progress)
    if balances.position < last:
        raise Fault("chain", balances.position + 1, "This event is missing.")
    return balances


async def balances_in_file(file: BinaryIO, cut: Cut, progress: Progress = lambda *_: None) -> Balances:
    with closing(EventSpool()) as spool:
        return await _balances(_changes(_file_until(file, cut, spool), spool), 0, progress)


async def steps_in_database(store: PostgresStore, name: str, cut: Cut) -> Page[ReplayStep]:
    """`name` is a reference, or one of our ids or the provider's."""
    last, name = await _last_position(store, cut), await stored_reference(store, name)
    return await _steps(store, await stream_named(store, name), name, last)


async def steps_in_file(file: BinaryIO, name: str, cut: Cut, progress: Progress = lambda *_: None) -> Page[ReplayStep]:
    stream, position = ids.payment_stream(name), 0
    with closing(EventSpool()) as spool:
        async for changes in _changes(_file_until(file, cut, spool), spool):
            for recorded, _, _, after, _ in changes:
                if after and name in recorded.data and after.has_id(name):
                    stream = recorded.stream
            progress(position := changes[-1].recorded.position, 0)
        return await _steps(spool, stream, name, position)


async def _last_position(store: PostgresStore, cut: Cut) -> int:
    position = await resolve_cut(store, cut.at_position, cut.as_of)
    return await store.head() if position is None else position


async def _file_until(file: BinaryIO, cut: Cut, spool: EventSpool) -> Batches:
    require_one_cut(cut.at_position, cut.as_of)
    chain = Chain()
    async with aclosing(chain.sound(read_export(file))) as batches:
        async for batch in batches:
            inside = list(takewhile(cut.admits, batch))
            if cut.as_of and len(inside) < len(batch):
                require_credible_time(batch[len(inside)])
            _, fault = spool.add(inside)
            if fault:
                raise fault
            if inside:
                yield inside
            if len(inside) < len(batch) or chain.position == cut.at_position:
                return
    if cut.at_position is not None:
        raise beyond_the_end(chain.position)


async def _changes(batches: Batches, histories: Histories) -> AsyncGenerator[list[Change]]:
    reader = ChangeReader(histories)
    async with aclosing(batches):
        async for batch in batches:
            yield await reader.changes(batch)


async def _balances(log: AsyncGenerator[Sequence[Change]], total: int, progress: Progress) -> Balances:
    trial_balance = TrialBalance()
    async for changes in log:
        trial_balance.add(changes)
        progress(changes[-1].recorded.position, total)
    return trial_balance.balances()


async def _steps(histories: Histories, stream: str, name: str, last: int) -> Page[ReplayStep]:
    (history,) = await histories.read_streams([stream]) if ids.is_payment_stream(stream) else ([],)
    mode = identity_in(*await histories.read_streams([LEDGER_STREAM])).mode
    payment, steps = Payment(stream), []
    for recorded in history:
        if recorded.position <= last:
            payment, change = apply(payment, recorded)
            if change.after:
                view = charge_view(payment, change.after, mode)
                steps.append(ReplayStep.model_validate(recorded._asdict() | {"charge": view}))
    # A reference names all its attempts; an id names one charge.
    if charge := payment.find(name):
        steps = [step for step in steps if step.charge.id == charge.id]
    elif stream != ids.payment_stream(name) or not steps:
        raise Refusal(Code.NOT_FOUND, f"No charge had this id or reference at position {last}.")
    return Page[ReplayStep](data=steps, position=last)
