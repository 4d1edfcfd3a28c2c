"""The dispatcher, the broker and the provider's webhooks, around the processor's real handlers."""

from contextlib import suppress

from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.cleanups.runner import advance_cleanup
from ledger.domain.refusals import Code, Refusal
from ledger.processor.advance import advance
from ledger.processor.inbox import adoption_by_metadata, process_webhook
from ledger.providers.stripe.lists import StripeRecords
from ledger.providers.stripe.webhooks import webhook_of
from ledger.restores.catching_up import CatchUp
from ledger.store.database import DatabaseUnavailable
from ledger.store.inbox import WEBHOOK_PREFIX
from tests.simulation.retrying import until_done
from tests.simulation.world import at_once

_CATCHING_UP = "worker catching up"


class Workers:
    def __init__(self, world, database, context, adoption, limits):
        self._world = world
        self._database = database
        self._context = context
        self._adoption = adoption
        self._limits = limits
        self.webhooks = {}
        self.unannounced = set()  # the provider's payments of which some webhook never arrived
        self.may_rest = lambda: False
        self._down_until = 0
        self._next_round = None
        self._running = []

    def stop_for(self, seconds):
        self._down_until = self._world.time + seconds
        for task in [task for task in self._world.tasks.values() if task.name.startswith("worker")]:
            self._world.kill(task)
        self.wake()

    def wake(self):
        """Plans a round for when the next work row falls due."""
        lanes = self._database.controls.open_lanes()
        due = [row.free_at for row in self._database.store.work.values() if row.lane in lanes]
        if self._database.store.hold:
            due = [] if self._is_catching_up() else [self._world.time]
        if not due:
            return
        at = max(min(due), self._down_until, self._world.time) + 0.005
        if self._next_round is None or at < self._next_round:
            self._next_round = at
            self._world.after(at - self._world.time, self._dispatch, at)

    def announce(self, event):
        world, webhook = self._world, webhook_of(event)
        if world.strikes("webhook lost"):
            self.unannounced |= {webhook.payment_id} - {None}  # an unpaid Session has none
            return
        for _ in range(1 + world.strikes("webhook repeated")):
            seconds = world.a_while() if world.strikes("webhook delayed") else world.some_seconds(0.01, 2)
            world.after(seconds, self._receive, webhook)

    def _receive(self, webhook):
        subject = WEBHOOK_PREFIX + webhook.id
        if subject not in self.webhooks and webhook.topic != "other":
            self._world.tell("webhook:", webhook.id, webhook.type, webhook.object_id)
            self.webhooks[subject] = webhook
            self._database.store.set_work(subject, 0, "lookups")
            self.wake()

    def _dispatch(self, planned_for):
        if planned_for != self._next_round:
            return
        world, self._next_round = self._world, None
        if self.may_rest():
            return
        if world.time >= self._down_until:
            if self._database.store.hold and not self._is_catching_up():
                for _ in range(1 + world.strikes("message repeated")):
                    world.spawn(_CATCHING_UP, self._catch_up())
            lanes, lease_seconds = self._database.controls.open_lanes(), 2 * self._context.timeout_seconds + 1
            for lease in at_once(self._database.store.lease(lanes, 100, lease_seconds)):
                copies = 0 if world.strikes("message lost") else 1 + world.strikes("message repeated")
                for _ in range(copies):
                    world.after(world.a_while() if world.strikes("message delayed") else 0, self._begin, lease)
        self.wake()

    def _is_catching_up(self):
        return any(name.startswith(_CATCHING_UP) for name in self._world.tasks)

    async def _catch_up(self):
        world, context = self._world, self._context
        lists = StripeRecords(context.provider, context.timeout_seconds, world.sleep)
        try:
            await until_done(world, "catches up", CatchUp(context, lists, adoption_by_metadata(None), world.sleep).run)
        finally:
            world.after(0, self.wake)

    def _begin(self, lease):
        if self._world.time >= self._down_until:
            self._world.spawn("worker", self._handle(lease))

    async def _handle(self, lease):
        self._world.tell("takes", lease.subject)
        if lease.subject in self._running:
            self._world.reach("race", "several workers on one subject")
        self._running.append(lease.subject)
        try:
            with suppress(DatabaseUnavailable):
                if lease.subject.startswith(WEBHOOK_PREFIX):
                    webhook = self.webhooks.get(lease.subject)
                    await process_webhook(self._context, lease, webhook, self._adoption, self._world.rng)
                elif lease.subject.startswith(CLEANUP_PREFIX):
                    await self._advance_cleanup(lease)
                else:
                    await advance(self._context, lease, self._world.rng)
        finally:
            self._running.remove(lease.subject)

    async def _advance_cleanup(self, lease):
        try:
            await advance_cleanup(self._context.log, lease, self._limits)
        except Refusal as refusal:
            # A message can outlive a restore that forgot its cleanup.
            if refusal.code is not Code.NOT_FOUND or lease.subject in self._database.store.streams:
                raise
