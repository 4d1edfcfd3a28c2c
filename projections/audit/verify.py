"""Proving a log in one pass: its chain, its checkpoints, the rules and, in a database, the projections."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing
from typing import BinaryIO

from pydantic import Field
from sqlalchemy import select, text

from ledger.domain.refusals import Code, Refusal
from ledger.service.views import View
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded
from ledger.store.scan import scan
from projections.audit import stored
from projections.audit.chain import Batches, Chain
from projections.audit.checkpoints import Checkpoint
from projections.audit.export import read_export
from projections.audit.faults import Check, Fault
from projections.audit.rules import Rules
from projections.audit.spool import EventSpool
from projections.audit.trial_balance import TrialBalance
from projections.books.report import BalanceTotal
from projections.engine.changes import Change, ChangeReader, UnreadableEvent
from projections.engine.definition import checkpoint
from projections.engine.rebuild import Progress, session
from projections.engine.schema import create_tables, is_built
from projections.engine.writer import Projector, Run, read_place


class FaultView(View):
    check: Check
    position: int | None = Field(description="Null when the fault belongs to no one event.")
    detail: str


class Verification(View):
    ok: bool
    position: int = Field(description="The chain is unbroken up to here.")
    hash: str
    passed: list[Check] = Field(description="Empty after a fault, which ends every check.")
    projections_position: int | None = Field(description="Where the projections were compared, if they were.")
    totals: list[BalanceTotal] = Field(description="Of the postings replayed, for each currency.")
    fault: FaultView | None


class _Audit:
    def __init__(self, checkpoints: Sequence[Checkpoint], chain_only: bool, progress: Progress) -> None:
        self.chain = Chain(checkpoints)
        self.checks: list[Check] = ["chain"]
        if checkpoints:
            self.checks.append("checkpoints")
        if not chain_only:
            self.checks.append("rules")
        self.compared_at: int | None = None
        self.trial_balance = TrialBalance()
        self._progress = progress
        self._rules = Rules()
        self._spool = EventSpool()
        self._reader = ChangeReader(self._spool)

    def close(self) -> None:
        self._spool.close()

    async def take(self, batches: Batches, total: int) -> None:
        async for _ in self.changes(batches, total):
            pass

    async def changes(self, batches: Batches, total: int) -> AsyncGenerator[list[Change]]:
        async with aclosing(self.chain.sound(batches)) as sound:
            async for batch in sound:
                if "rules" in self.checks:
                    self.trial_balance.add(changes := await self._lawful(batch))
                    yield changes
                self._progress(batch[-1].position, total)

    def verdict(self, fault: Fault | None = None) -> Verification:
        return Verification(
            ok=fault is None,
            position=self.chain.position,
            hash=self.chain.hash.hex(),
            passed=[] if fault else self.checks,
            projections_position=self.compared_at,
            totals=[] if fault else self.trial_balance.balances().totals,
            fault=FaultView.model_validate(fault, from_attributes=True) if fault else None,
        )

    async def _lawful(self, batch: Sequence[Recorded]) -> list[Change]:
        """Each check sees only what came before the last one's fault, so the fault raised is the earliest."""
        batch, fault = self._spool.add(batch)
        try:
            changes = await self._reader.changes(batch)
        except UnreadableEvent as unreadable:
            changes, fault = unreadable.before, Fault("rules", unreadable.position, unreadable.reason)
        for change in changes:
            self._rules.check(change)
        if fault:
            raise fault
        return changes


async def verify_file(
    file: BinaryIO,
    checkpoints: Sequence[Checkpoint] = (),
    chain_only: bool = False,
    progress: Progress = lambda *_: None,
) -> Verification:
    with closing(_Audit(checkpoints, chain_only, progress)) as audit:
        try:
            await audit.take(read_export(file), total=0)
            audit.chain.end()
        except Fault as fault:
            return audit.verdict(fault)
        return audit.verdict()


async def verify_database(
    store: PostgresStore,
    checkpoints: Sequence[Checkpoint] = (),
    chain_only: bool = False,
    progress: Progress = lambda *_: None,
) -> Verification:
    """Changes nothing, and may run while charges flow. A fault in the log is named before any in its companions."""
    head = await store.head()
    with closing(_Audit(checkpoints, chain_only, progress)) as audit:
        try:
            async with session(store.database) as run:
                difference = None if chain_only else await _compare_projections(store, run, audit, head)
                await audit.take(scan(store.database, audit.chain.position, head), head)
                audit.chain.end()
                await stored.require_nothing_hidden(run, audit.chain.position)
                if not chain_only:
                    await stored.require_stored_answers(run)
                    audit.checks.append("keys")
        except Fault as fault:
            return audit.verdict(fault)
        if audit.compared_at is not None:
            audit.checks.append("projections")
        return audit.verdict(difference)


async def _compare_projections(store: PostgresStore, run: Run, audit: _Audit, head: int) -> Fault | None:
    """Replays up to where the projections stand. Only the last stretch and the comparison hold a snapshot."""

    async def replay_to_live() -> int:
        live = max((row.position for row in await run(select(checkpoint), {})), default=0)
        projector = Projector(run, await read_place(run, stored.FRESH), stored.FRESH)
        await projector.project(audit.changes(scan(store.database, audit.chain.position, live), max(head, live)))
        return int(live)

    if not await is_built(run):
        return None
    await run(text("SET temp_buffers = '128MB'"), {})
    await create_tables(run, stored.FRESH)
    await replay_to_live()
    await run(text("BEGIN ISOLATION LEVEL REPEATABLE READ"), {})
    live = await replay_to_live()
    if live < audit.chain.position:
        raise Refusal(Code.REPORTS_BEHIND, "The projections were replaced during the check. Run it again.")
    if live > audit.chain.position:
        detail = f"The log ends before this event, and the projections have read up to {live}. Its tail is missing."
        difference: Fault | None = Fault("projections", audit.chain.position + 1, detail)
    else:
        difference, audit.compared_at = await stored.differing_table(run), live
    await run(text("ROLLBACK"), {})
    return difference or await stored.differing_balances(store, audit.trial_balance.balances())
