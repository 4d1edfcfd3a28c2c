"""The shop's backend and its agents, who press buttons twice and retry whatever went unanswered."""

from datetime import timedelta

from ledger.domain.refusals import Refusal
from ledger.payments.requests import Cancel, Capture, NewCharge, NewRefund, Resolution
from ledger.service.runner import Caller
from tests.simulation.keys import APPROVER
from tests.simulation.retrying import until_done
from tests.simulation.rules import BATCH_JOB, CURRENCIES
from tests.simulation.world import DAY

AMOUNT = 12_000

CARDS = {
    "visa": 8,
    "chargeDeclined": 2,
    "chargeDeclinedStolenCard": 0.5,
    "authenticationRequired": 3,
    "voucher": 1,
    "processing": 1.5,
    "processingDeclined": 1,
    "refundFail": 0.5,
    "refundFailLater": 1,
    "pendingRefund": 1.5,
}


class Shop:
    def __init__(self, world, database, payments, rules):
        self._world = world
        self._rng = world.rng
        self._database = database
        self._payments = payments
        self._rules = rules
        self.currency = self._rng.choice(CURRENCIES)
        self.references = ("order-1", "order-2")[: 1 + world.chance(0.2)]
        self._orders = {}
        self.presses = []

    def charge(self):
        if self._world.chance(0.15):
            references = self._rng.choices(self.references, k=self._rng.randint(1, 2))
            orders = [(f"key-{len(self.presses)}-{n}", self._order(name)) for n, name in enumerate(references)]
            self.press("batch", *orders)
        else:
            self.press("charge", self._order(self._rng.choice(self.references)))

    def capture(self, charge):
        self.press("capture", charge.id, Capture(**self._amount(None, None, AMOUNT // 2, 2 * AMOUNT)))

    def cancel(self, charge):
        self.press("cancel", charge.id, Cancel())

    def refresh(self, charge):
        self.press("refresh", charge.id)

    def refund(self, charge):
        request = NewRefund(
            **self._amount(None, AMOUNT // 4, AMOUNT // 4, AMOUNT // 2, AMOUNT * 3 // 4),
            reference=self._rng.choice((None, None, "return-1", "return-1", "return-2")),
            reason=self._rng.choice((None, None, None, "duplicate")),
        )
        self.press("refund", charge.id, request)

    def refund_duplicates(self, paid):
        """Agents see the same report, and each picks a charge to refund."""
        for charge in self._rng.sample(paid, self._rng.randint(1, 2)):
            self.press("refund", charge.id, NewRefund(reason="duplicate"))

    def resolve(self, review):
        self.press(
            "resolve", review.id, Resolution(choice=self._rng.choice(review.choices), reason="Looked into"), True
        )

    def repeat(self):
        """An old request comes again, as from a replayed queue."""
        self.send(*self._rng.choice(self.presses))

    def press(self, verb, *arguments):
        self.presses.append(press := (f"key-{len(self.presses)}", verb, arguments))
        for _ in range(1 + self._world.strikes("shop sends a request twice")):
            self.send(*press)

    def send(self, key, verb, arguments):
        if verb == "batch":
            self._world.reach("shop", "sends a batch")
            for key, order in arguments:
                self._world.spawn("shop", self._until_answered(BATCH_JOB, key, "charge", (order, "bulk")))
        else:
            self._world.spawn(
                "shop", self._until_answered(APPROVER if verb == "resolve" else "shop", key, verb, arguments)
            )

    async def _until_answered(self, actor, key, verb, arguments):
        self._world.tell("presses", key, *arguments)
        was_stored, caller = key in self._database.store.answers, Caller(actor, key, key.encode())
        answer = await until_done(self._world, verb, lambda: getattr(self._payments, verb)(caller, *arguments))
        if isinstance(answer, Refusal):
            self._rules.check_refusal(key, answer, was_stored)
            return
        self._world.tell("is answered", answer.status, answer.location)
        if answer.replayed:
            self._world.reach("race", "answer replayed")
        self._rules.check_answer(key, answer)

    def _amount(self, *choices):
        """None leaves it out, which means everything."""
        return {"amount": amount} if (amount := self._rng.choice(choices)) else {}

    def _order(self, reference):
        if reference not in self._orders or self._world.chance(0.6):
            self._orders[reference] = self._new_order(reference)
        return self._orders[reference]

    def _new_order(self, reference):
        world = self._world
        (card,) = self._rng.choices(list(CARDS), CARDS.values())
        if world.focus in ("capture", "refunds") and world.chance(0.6):
            card = "visa"
        present = world.chance(0.8 if card in ("authenticationRequired", "voucher") else 0.2)
        expires_at = world.now() + timedelta(seconds=world.some_seconds(0.1, 5 * DAY)) if world.chance(0.25) else None
        # A shop that has lost its own records gives an order number out again.
        customer = 2 if self._orders and world.chance(0.3) else 1
        return NewCharge(
            reference=reference,
            amount=self._rng.choices((AMOUNT, 2 * AMOUNT, 10), (30, 3, 1))[0],
            currency=self.currency,
            customer=f"c-{customer}",
            provider_customer=f"cus_{customer}",
            payment_method=f"ctoken_{card}" if present else f"pm_card_{card}",
            save_payment_method=present and world.chance(0.5),
            email="payer@example.com" if world.chance(0.2) else None,
            capture=world.chance({"capture": 0, "cancel": 0.4, "refunds": 0.95}.get(world.focus, 0.75)),
            expires_at=expires_at,
        )
