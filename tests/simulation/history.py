"""One seed's history: things happen while faults strike, the faults stop, and the books are audited."""

from ledger.domain.controls import CONTROLS_STREAM
from ledger.domain.events.operations import ProcessingPaused, ProcessingResumed
from ledger.processor.notices import adoption_by_metadata
from ledger.processor.visit import Surroundings
from ledger.providers.stripe.adapter import Stripe
from ledger.providers.stripe.units import why_inexpressible
from ledger.service.payments import Payments
from ledger.store.records import Append, Write
from tests.simulation import audit, outsiders
from tests.simulation.database import LEDGER_ID, Database, FoldedLog
from tests.simulation.provider import TIMEOUT_SECONDS, Network, SimulatedBooks
from tests.simulation.rules import Rules, require
from tests.simulation.shop import Shop
from tests.simulation.workers import Workers
from tests.simulation.world import DAY, World


class History:
    def __init__(self, seed):
        self.world = world = World(seed)
        self.database = database = Database(world)
        self.books = books = SimulatedBooks(world)
        self.network = network = Network(world, books)
        self.rules = rules = Rules(world, database, books, network)
        self.log = log = FoldedLog(database, LEDGER_ID, world.now)
        self.around = Surroundings(log, Stripe(network, LEDGER_ID), database.read_controls, TIMEOUT_SECONDS)
        self.has_other_code = world.chance(0.25)
        adoption = adoption_by_metadata(None) if self.has_other_code and world.chance(0.6) else None
        self.workers = workers = Workers(world, database, self.around, adoption)
        self.shop = Shop(world, database, Payments(log, database.read_controls, why_inexpressible), rules)

        database.on_change, database.after_write = self._committed, self._written
        books.on_event, books.after_change = workers.announce, rules.check_books
        network.on_send = rules.check_request
        workers.may_rest = self._may_rest

    def play(self):
        self.shop.charge()
        self._plan_turn(self.world.dice.randint(1, 16 if self.world.chance(0.1) else 6))
        self.world.run()
        self._settle_reviews()
        audit.check_payments_are_booked(self.database, self.books)
        self._audit_returns()
        audit.check_balances(self.database, self.books)

    def _plan_turn(self, turns_left):
        self.world.after(self.world.some_seconds(0.05, 200), self._turn, turns_left)

    def _turn(self, turns_left):
        if not turns_left:
            self.world.calm()
            self.world.spawn("operator", self._switch(ProcessingResumed(scopes=("charges", "refunds"))))
            return
        choices = list(self._choices())
        ((_, action, arguments),) = self.world.dice.choices(choices, [choice[0] for choice in choices])
        action(*arguments)
        self._plan_turn(turns_left - 1)

    def _choices(self):
        """Mostly what makes sense now, and sometimes what must be refused."""
        world, shop, charges = self.world, self.shop, self.database.charges()
        yield (10 if all(charge.is_dead for charge in charges) else 1.5), shop.charge, ()
        yield 0.5, shop.repeat, ()
        for charge in charges:
            yield (6 if charge.phase == "authorized" else 0.1), shop.capture, (charge,)
            yield (1.5 if charge.is_open else 0.1), shop.cancel, (charge,)
            yield (7 if charge.phase == "succeeded" and charge.amount_left > 0 else 0.3), shop.refund, (charge,)
            yield 0.4, shop.refresh, (charge,)
            for review in charge.reviews:
                yield (4 if review.is_open else 0.1), shop.resolve, (review,)
        yield from outsiders.choices(world, self.books)
        if self.has_other_code:
            reference = world.dice.choice((None, *shop.references, *shop.references))
            yield 3, outsiders.other_code_charges, (self.books, reference, shop.currency)
        scopes = world.dice.choice((("charges",), ("refunds",), ("charges", "refunds")))
        yield 0.7, self._operate, (ProcessingPaused(scopes=scopes, reason="Incident"),)
        if self.database.controls.pauses:
            yield 5, self._operate, (ProcessingResumed(scopes=("charges", "refunds")),)
        yield 0.5, self._outage, ()

    def _operate(self, event):
        self.world.spawn("operator", self._switch(event))

    async def _switch(self, event):
        if self.world.is_calm and not self.database.controls.pauses:
            return
        write = Write(CONTROLS_STREAM, self.database.controls.version, [event])
        self.database.commit(Append([write], "operator", self.world.now()))

    def _outage(self):
        seconds = self.world.a_while() if self.world.chance(0.5) else self.world.some_seconds(DAY, 3 * DAY)
        self.world.tell("every worker is killed, for", round(seconds), "seconds")
        self.world.reach("fault", "every worker is killed, for up to three days")
        self.workers.stop_for(seconds)

    def _committed(self, change):
        self.rules.check_event(change)
        fields = vars(change.event)
        detail = fields.get("kind") or fields.get("choice") or fields.get("operation")
        self.world.reach("event", f"{change.recorded.type}: {detail}" if detail else change.recorded.type)

    def _written(self):
        self.rules.check_work()
        self.workers.wake()

    def _may_rest(self):
        """What waits for a person is polled for ever, so the history must end without waiting for that."""
        if not self.world.is_calm:
            return False
        waiting = [
            subject
            for subject in self.database.store.work
            if not (payment := self.database.payments.get(subject))
            or not any(audit.waits_for_a_person(charge) for charge in payment.charges)
        ]
        return self.world.is_idle and not waiting

    def _settle_reviews(self):
        for _ in range(20):
            reviews = [review for charge in self.database.charges() for review in charge.reviews if review.is_open]
            if not reviews:
                break
            self.shop.resolve(reviews[0])
            self.world.run()
        for charge in self.database.charges():
            require(audit.is_settled(charge) and not audit.waits_for_a_person(charge), "progress", charge, "is stuck")

    def _audit_returns(self):
        """Webhooks must be enough where none was lost. Elsewhere one look must be."""
        for charge in self.database.charges():
            intent_id = (
                charge.phase == "succeeded" and self.books.get("charge", charge.provider_charge_id)["payment_intent"]
            )
            if intent_id in self.workers.unannounced:
                self.shop.refresh(charge)
        self.world.run()
        self._settle_reviews()
        for charge in self.database.charges():
            if charge.phase == "succeeded":
                audit.check_returns_are_booked(charge, self.books)
