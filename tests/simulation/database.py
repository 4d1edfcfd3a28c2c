"""The store as a process meets it: a step away, and sometimes not there."""

from ledger.controls.rules import CONTROLS_STREAM, Controls
from ledger.controls.streams import read_controls
from ledger.domain import ids
from ledger.domain.events.operations import LedgerOpened
from ledger.domain.payment import Payment
from ledger.payments.repository import PaymentRepository
from ledger.service.identity import LEDGER_STREAM
from ledger.store.database import DatabaseUnavailable
from ledger.store.records import Append, Write
from projections.duplicates.alike import candidate_of
from projections.duplicates.twins import twins_among
from projections.engine.changes import Change, apply
from tests.ledger.store.memory import MemoryStore
from tests.simulation.world import DAY, at_once

LEDGER_ID = "ldg_simulated"

_PROMPT_TRIES = 6


class Database:
    def __init__(self, world):
        self._world = world
        self.on_change = None
        self.after_write = None
        self.on_release = None
        self.on_hold_ended = None
        self.holds = Holds(world, self)
        store, opened = MemoryStore(world.clock), Write(LEDGER_STREAM, 0, [LedgerOpened(ledger_id=LEDGER_ID)])
        at_once(store.append(Append([opened], "onceledger", world.now())))
        self.restore(store)

    def restart(self, cause):
        self.store.begin_hold(cause)
        self.hold_changed()

    def hold_changed(self):
        self.controls = at_once(read_controls(self.store))
        self._world.tell("hold:", self.store.hold)
        self.after_write()

    def restore(self, store):
        self.store = store
        # Each stream's stored events, folded once. Folding again on every read would be most of the cost.
        self.payments = {}
        self.controls = Controls()
        self.changes = []
        self._fold_new_events()

    def charges(self):
        return [charge for payment in self.payments.values() for charge in payment.charges]

    async def append(self, append):
        await self._reach()
        verdict = self.commit(append)
        if self._world.strikes("database fails after a commit"):
            raise DatabaseUnavailable("simulated")
        return verdict

    def commit(self, append):
        verdict = at_once(self.store.append(append))
        if verdict == "appended":
            for change in self._fold_new_events():
                self._world.tell("log:", change.recorded)
                self.on_change(change)
            self.after_write()
        else:
            self._world.tell("append turned away:", verdict)
            self._world.reach("race", f"append turned away: {verdict}")
        return verdict

    async def release(self, release):
        await self._reach()
        row = self.store.work.get(release.subject)
        if row and row.version != release.version:
            self._world.reach("race", "work row changed under its worker")
        if release.tries > _PROMPT_TRIES:
            # Work may always be late. Letting it be keeps a wait of days to a few dozen runs.
            rest_seconds = 2 ** min(release.tries - 3, 9 if self._world.is_stormy else 14)
            release = release._replace(delay_seconds=max(release.delay_seconds, rest_seconds))
        if release.tries > 2 and self._only_waits_for_a_buyer(release.subject):
            release = release._replace(delay_seconds=max(release.delay_seconds, min(8**release.tries / 8, 16 * DAY)))
        self.on_release(release)
        self._world.tell(release)
        at_once(self.store.release(release))
        self.after_write()

    def _only_waits_for_a_buyer(self, stream):
        """An unpaid intent of the guard's is read for a month."""
        waiting = list(self.payments[stream].charges.unsettled()) if stream in self.payments else []
        return bool(waiting) and all(charge.guard and charge.is_open and not charge.is_closing for charge in waiting)

    async def read_stream(self, stream):
        await self._reach()
        return await self.store.read_stream(stream)

    async def read_stream_from(self, stream, version):
        await self._reach()
        return await self.store.read_stream_from(stream, version)

    async def read_streams(self, streams):
        await self._reach()
        return await self.store.read_streams(streams)

    async def last_event(self, stream):
        await self._reach()
        return await self.store.last_event(stream)

    async def read_log(self, after, limit):
        await self._reach()
        return await self.store.read_log(after, limit)

    async def last_events(self, types, until, limit):
        await self._reach()
        return await self.store.last_events(types, until, limit)

    async def subjects_with_work(self):
        await self._reach()
        return await self.store.subjects_with_work()

    async def owners(self, some_ids):
        await self._reach()
        return await self.store.owners(some_ids)

    async def owner(self, some_id):
        await self._reach()
        return await self.store.owner(some_id)

    async def stored_answer(self, key):
        await self._reach()
        return await self.store.stored_answer(key)

    async def payer_token(self, digest):
        await self._reach()
        return await self.store.payer_token(digest)

    async def read_payment(self, stream):
        await self._reach()
        return self.payments.get(stream) or Payment(stream)

    async def find_twins(self, charge_id):
        """The real grading, over the rows that the projection would hold."""
        await self._reach()
        paid = ((stream, c) for stream, payment in self.payments.items() for c in payment.charges if c.amount_captured)
        found = [candidate_of(stream, charge) for stream, charge in paid]
        # The projection gives one name to a shop's customer and the provider's.
        people = {c.provider_customer: c.customer for c in found if c.provider_customer and c.customer}
        return twins_among([c._replace(person=people.get(c.person, c.person)) for c in found], charge_id)

    async def read_controls(self):
        await self._reach()
        return self.controls

    async def _reach(self):
        await self._world.step()
        if self._world.strikes("database fails before a statement"):
            raise DatabaseUnavailable("simulated")

    def _fold_new_events(self):
        folded = len(self.changes)
        for recorded in self.store.log[folded:]:
            stream = recorded.stream
            if ids.is_payment_stream(stream):
                self.payments[stream], change = apply(self.payments.get(stream) or Payment(stream), recorded)
            else:
                change = Change(recorded, recorded.decode())
                if stream == CONTROLS_STREAM:
                    self.controls = at_once(read_controls(self.store))
            self.changes.append(change)
        return self.changes[folded:]


class Holds:
    def __init__(self, world, database):
        self._world = world
        self._database = database

    async def read(self):
        await self._world.step()
        return self._database.store.hold

    async def begin(self, list_from):
        await self._world.step()
        await self._database.store.holds.begin(list_from)
        self._database.hold_changed()

    async def note_trouble(self, trouble):
        await self._database.store.holds.note_trouble(trouble)

    async def end(self, hold):
        await self._world.step()
        if ended := await self._database.store.holds.end(hold):
            self._world.reach("hold", f"ends after a {hold.cause}")
            self._database.on_hold_ended()
            self._database.hold_changed()
        return ended


class FoldedLog(PaymentRepository):
    async def load(self, stream):
        return await self.store.read_payment(stream)
