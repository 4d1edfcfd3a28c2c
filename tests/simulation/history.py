"""One seed's history: things happen while faults strike, the faults stop, and the books are audited."""

from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.guard import params as guard_params
from ledger.guard.guard import Guard
from ledger.guard.run import GuardContext
from ledger.payments.commands import Payments
from ledger.processor.inbox import adoption_by_metadata
from ledger.processor.run import ProcessorContext
from ledger.providers.stripe.adapter import Stripe
from ledger.providers.stripe.units import why_inexpressible
from ledger.reconciling.rules import DIFFERENCES
from ledger.refund_limits.streams import RefundLimits
from projections.audit import rules as audit_rules
from projections.audit.faults import Fault
from tests.simulation import audit, outsiders
from tests.simulation.bookkeeping import check_books_follow_the_entries
from tests.simulation.callers import Callers
from tests.simulation.database import LEDGER_ID, Database, FoldedLog
from tests.simulation.forwarding import Forwarder
from tests.simulation.guard_rules import GuardRules
from tests.simulation.keys import LimitedKeys
from tests.simulation.operators import Operators
from tests.simulation.provider import TIMEOUT_SECONDS, Network, SimulatedBooks, paid_id
from tests.simulation.rules import Rules, require
from tests.simulation.send_rules import SendRules
from tests.simulation.shop import Shop
from tests.simulation.workers import Workers
from tests.simulation.world import DAY, Violation, World


class History:
    def __init__(self, seed):
        self.world = world = World(seed)
        self.database = database = Database(world)
        self.books = books = SimulatedBooks(world)
        self.network = network = Network(world, books)
        self.rules = rules = Rules(world, database, books, network)
        self.log = log = FoldedLog(database, LEDGER_ID, world.now)
        self.context = ProcessorContext(log, Stripe(network, LEDGER_ID), database.read_controls, TIMEOUT_SECONDS)
        self.has_other_code = world.theme == "other code" or (world.theme == "restore" and world.chance(0.15))
        self.has_imports = world.chance(0.6 if self.has_other_code else 0.1)
        takes_backup = world.theme in ("restore", "guard restore") or (world.theme is not None and world.chance(0.08))
        self._backups_to_take, self._backup, self._was_restored = int(takes_backup), None, False
        adoption = adoption_by_metadata(None) if self.has_other_code and world.chance(0.7) else None
        self.operators = Operators(world, database, books, self.context)
        keys = LimitedKeys(is_limited=seed % 8 == 7 and world.theme != "lost refunds" and not world.has_guard)
        limits = RefundLimits(database, keys.named, database.read_controls)
        self.workers = workers = Workers(world, database, self.context, adoption, limits)
        payments = Payments(log, database.read_controls, why_inexpressible, database.find_twins, limits)
        self.shop = Shop(world, database, payments, rules)

        self.guard_rules = GuardRules(world, database, books, rules.people)
        if world.has_guard:
            enforcing = guard_params.GuardRules("enforce", secret=b"simulated")
            stripe = Forwarder(network.forward)
            guard = Guard(GuardContext(self.context, stripe, enforcing, world.sleep, database.find_twins))
            self.callers = Callers(world, books, guard, self.shop, self.guard_rules)

        self._verifier = audit_rules.Rules()
        self._verifier.ledger_id = LEDGER_ID

        database.on_change, database.after_write = self._committed, self._written
        books.on_event, books.after_change = workers.announce, self._books_changed
        database.on_release, database.on_hold_ended = rules.check_release, rules.check_caught_up
        network.on_send = SendRules(world, database, books, network, rules.people, keys).check
        workers.may_rest = self._may_rest

    def play(self):
        world = self.world
        world.reach("theme", world.theme or "none")
        if self.has_other_code and world.chance(0.3):
            self.operators.pause()
        if self._backups_to_take and world.chance(0.4):
            self._take_backup()
        if world.has_guard:
            self.callers.buy()
        if not world.has_guard or world.chance(0.15):
            self.shop.charge()
        is_long = world.theme or world.chance(0.03)
        self._plan_turn(world.rng.randint(4, 14) if is_long else world.rng.randint(1, 5))
        world.run()
        self._settle()
        audit.check_payments_are_booked(self.database, self.books)
        if world.has_guard:
            self._audit_guard()
        self._audit_names()
        self._audit_returns()
        audit.check_balances(self.database, self.books)
        if self.has_other_code or world.chance(0.1):
            self._audit_books()

    def _plan_turn(self, turns_left):
        self.world.after(self.world.some_seconds(0.05, 200), self._turn, turns_left)

    def _turn(self, turns_left):
        if not turns_left:
            self.world.calm()
            return
        choices = [*self._shop_choices(), *outsiders.choices(self.world, self.books), *self._operator_choices()]
        if self.world.has_guard:
            choices += self.callers.choices()
        ((_, action, arguments),) = self.world.rng.choices(choices, [choice[0] for choice in choices])
        action(*arguments)
        self._plan_turn(turns_left - 1)

    def _shop_choices(self):
        """Mostly what makes sense now, and sometimes what must be refused."""
        shop, charges = self.shop, self.database.charges()
        yield (10 if all(charge.is_dead for charge in charges) else 4 if self._was_restored else 1.5), shop.charge, ()
        if shop.presses:
            yield (8 if self._was_restored else 0.5), shop.repeat, ()
        for charge in charges:
            is_refundable = charge.phase == "succeeded" and charge.amount_left > 0
            yield (6 if charge.phase == "authorized" else 0.1), shop.capture, (charge,)
            yield (1.5 if charge.is_open else 0.1), shop.cancel, (charge,)
            yield (0.3 if not is_refundable else 2 if self.has_other_code else 9), shop.refund, (charge,)
            yield 0.4, shop.refresh, (charge,)
            for review in charge.reviews:
                yield (
                    (12 if review.is_open and review.refund_id else 4 if review.is_open else 0.1),
                    shop.resolve,
                    (review,),
                )
        if len(paid := [charge for charge in charges if charge.phase == "succeeded"]) > 1:
            yield 6, shop.refund_duplicates, (paid,)
        if self.has_other_code:
            reference = self.world.rng.choice((None, *shop.references, *shop.references))
            arguments = (self.world, self.books, reference, shop.currency)
            yield (8 if len(charges) < 2 else 0.5), outsiders.other_code_charges, arguments

    def _operator_choices(self):
        operators = self.operators
        yield 0.7, operators.pause, ()
        if self.database.controls.pauses:
            yield 4, operators.resume, ()
        for stream in filter(self.database.payments.get, self.database.store.work):
            yield (8 if self.database.controls.holds_everything else 0.4), operators.cancel_pending, (stream,)
        yield 0.5, self._outage, ()
        yield 0.5, self._restart, ()
        yield 0.3, operators.reconcile, (self.has_other_code,)
        if self.has_imports:
            yield 6, operators.export, ()
        if operators.pairs():
            yield 12, operators.clean_up, ()
        if operators.has_cleanups:
            yield 2, operators.cancel_cleanup, ()
        if self._backups_to_take:
            yield 10, self._take_backup, ()
        if self._backup:
            yield 4, self._restore, ()

    def _take_backup(self):
        self.world.tell("a backup is taken")
        self._backups_to_take, self._backup = 0, self.database.store.backup()

    def _restart(self):
        """Nothing is lost, and whatever was under way goes on."""
        self.world.reach("fault", "database restarts")
        self.database.restart("restart")

    def _restore(self):
        """Nobody tells the ledger. Rule 5's second gap stays out: no call of the lost log's lands afterwards."""
        cause = self.world.rng.choice(("copy", "restart"))
        self.world.tell("the backup is restored, and looks like a", cause)
        for task in list(self.world.tasks.values()):
            self.world.kill(task)
        self.network.drain()
        self.database.restore(self._backup)
        self.rules.log_was_restored()
        self.guard_rules.log_was_restored()
        self.database.restart(cause)
        # What their webhooks told has gone with the log.
        self.workers.unannounced |= {intent["id"] for intent in self.books.all("payment_intent")}
        self._backup, self._was_restored = None, True

    def _outage(self):
        seconds = self.world.a_while() if self.world.chance(0.5) else self.world.some_seconds(DAY, 3 * DAY)
        self.world.tell("every worker is killed, for", round(seconds), "seconds")
        self.world.reach("fault", "every worker is killed, for up to three days")
        self.workers.stop_for(seconds)

    def _committed(self, change):
        self.rules.check_event(change)
        try:
            self._verifier.check(change)
        except Fault as fault:
            raise Violation(f"verify: {fault}") from None
        self.world.reach("event", _path_of(change))
        if self._backups_to_take and change.recorded.type.endswith("Requested") and self.world.chance(0.4):
            self._take_backup()

    def _books_changed(self):
        self.rules.check_books()
        if self.world.has_guard:
            self.guard_rules.check_books()

    def _written(self):
        self.rules.check_work()
        self.workers.wake()

    def _may_rest(self):
        """What waits for a person is polled for ever, so the history must end without waiting for that."""
        if not self.world.is_calm or self.database.store.hold:
            return False
        payments = self.database.payments
        in_review = {stream for stream in payments if any(map(audit.waits_for_a_person, payments[stream].charges))}
        return self.world.is_idle and all(
            subject in in_review or (in_review and subject.startswith(CLEANUP_PREFIX)) or self.database.controls.pauses
            for subject in self.database.store.work
        )

    def _settle(self):
        """People lift the pause and answer every review. After that nothing may be left waiting."""
        while self.database.controls.pauses:
            self.operators.resume()
            self.world.run()
        while reviews := [review for charge in self.database.charges() for review in charge.reviews if review.is_open]:
            self.shop.resolve(reviews[0])
            self.world.run()
        for charge in self.database.charges():
            require(audit.is_settled(charge), "progress", charge, "is stuck")
        require(not self.database.store.work, "progress", "work is left:", self.database.store.work)

    def _audit_guard(self):
        """Whatever callers and browsers left behind, an unpaid order can still be paid."""
        if self.world.chance(0.3):
            self.callers.pay_an_old_tab()
            self.world.run()
        self.guard_rules.check_end()
        for order in self.guard_rules.unpaid(self.shop.references[:1]):
            self.world.spawn("guard", self.callers.buy_at_last(order))
        self.world.run()
        self._settle()
        audit.check_payments_are_booked(self.database, self.books)

    def _audit_names(self):
        """No export can show that its id and another export's name one payment. One read at the provider must."""
        for charge in self.database.charges():
            if charge.phase == "succeeded" and not charge.provider_charge_id:
                self.shop.refresh(charge)
        self.world.run()
        self._settle()
        audit.check_payments_are_booked_once(self.database)

    def _audit_books(self):
        """Two runs at once must bring the books to the provider's entries, and a third must find nothing to add."""
        for _ in range(2):
            self.operators.reconcile(adopt=True)
        self.world.run()
        self._settle()
        check_books_follow_the_entries(self.database, self.books)
        events = len(self.database.changes)
        self.operators.reconcile(adopt=True)
        self.world.run()
        differences = [finding for finding in self.operators.findings if finding.outcome in DIFFERENCES]
        require(not differences, "books", "reconciling left differences:", differences)
        require(len(self.database.changes) == events, "books", "a run that found nothing new appended")

    def _audit_returns(self):
        """Webhooks must be enough where all arrived. Elsewhere a refresh must be, and so must a reconciliation."""
        unannounced = {self.books.get("payment_intent", name)["latest_charge"] for name in self.workers.unannounced}
        # A webhook about a charge that the ledger does not have yet is acknowledged and not followed.
        imports = (change.after for change in self.database.changes if change.recorded.type == "ChargeImported")
        unannounced |= {paid_id(self.books, charge) for charge in imports}
        behind = [
            charge
            for charge in self.database.charges()
            if charge.phase == "succeeded"
            and charge.provider_charge_id in unannounced
            and audit.difference_in_returns(charge, self.books)
        ]
        reconciles = behind and self.world.chance(0.25)
        if reconciles:
            self.operators.reconcile(adopt=True)
        else:
            for charge in behind:
                self.shop.refresh(charge)
        self.world.run()
        self._settle()
        for charge in self.database.charges():
            if charge.phase == "succeeded":
                difference = audit.difference_in_returns(charge, self.books)
                require(not difference, "rule 9", charge.id, difference)
        if reconciles:
            differences = [finding for finding in self.operators.findings if finding.outcome != "matched"]
            require(not differences, "reconciling", "left differences:", differences)


def _path_of(change):
    name, fields = change.recorded.type, vars(change.event)
    if name in ("ChargeFailed", "RefundFailed"):
        return f"{name}: {fields['failure'].code}"
    detail = fields.get("reason" if name == "ChargeCanceled" else "kind") or fields.get("choice")
    return f"{name}: {detail or fields['operation']}" if detail or "operation" in fields else name
