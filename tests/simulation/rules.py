"""The rules of the design, checked whenever the log, the network or the provider's books change.

They are written from the events and the provider's objects, and not from the domain's own sums.
"""

from collections import Counter

from ledger.domain import steps
from ledger.domain.events import charges, returns, reviews
from tests.simulation.provider import mark
from tests.simulation.world import Violation

# What to multiply and divide ISO 4217 minor units by, from Stripe's documentation.
_STRIPE_UNITS = {"USD": (1, 1), "JPY": (1, 1), "KWD": (1, 1), "ISK": (100, 1), "MGA": (1, 100)}
CURRENCIES = tuple(_STRIPE_UNITS)

_TAKES_OR_HOLDS_MONEY = ("succeeded", "requires_capture", "processing", "requires_action")


def at_stripe(amount, currency):
    times, divided_by = _STRIPE_UNITS[currency.upper()]
    return amount * times // divided_by


def from_stripe(amount, currency):
    divided_by, times = _STRIPE_UNITS[currency.upper()]
    return amount * times // divided_by


def require(holds, rule, *facts):
    if not holds:
        raise Violation(f"{rule}: {' '.join(map(str, facts))}")


class Rules:
    def __init__(self, world, database, books, network):
        self._world = world
        self._database = database
        self._books = books
        self._network = network
        self._answers = {}
        self._failed_by_a_person = set()

    def log_was_restored(self):
        self._answers = {key: answer for key, answer in self._answers.items() if key in self._database.store.answers}

    def check_refusal(self, key, refusal, was_stored):
        require(not was_stored, "rule 2", key, "had an answer and was refused:", refusal.code.slug)

    def check_answer(self, key, answer):
        first = self._answers.setdefault(key, answer[:3])
        require(first == answer[:3], "rule 2", key, "was answered", first, "and then", answer)
        require(key in self._database.store.answers, "rule 2", key, "was answered and not stored")
        require("@" not in answer.body, "rule 11", "an answer holds an email address:", answer)
        appends = {event.recorded_at for event in self._database.store.log if event.idempotency_key == key}
        require(len(appends) <= 1, "rule 2", key, "was carried out twice")

    def check_request(self, request):
        """As a request leaves a process."""
        verb = request.path.rpartition("/")[2]
        moves_money = verb in ("confirm", "capture", "refunds") or request.params.get("confirm")
        if request.method != "POST" or not moves_money:
            return
        allowing = [c for c in self._database.changes if vars(c.event).get("provider_key") == request.key]
        require(allowing, "rule 3", "no committed event holds the key", request.key)
        scope = "refunds" if verb == "refunds" else "charges"
        require(scope not in self._database.controls.pauses, "pause", request.key, "was sent during a pause")
        charge = allowing[0].after
        self._check_amount(request, verb, allowing[0])
        if verb == "refunds":
            self._check_order_stays_paid(charge.id, allowing[0].event.refund_id)
        else:
            require(charge.provider_payment_id in request.path, "rule 3", request.key, "is for another intent")
        if verb == "confirm" and (expires_at := charge.terms.expires_at):
            require(self._world.now() < expires_at, "expiry", charge.id, "was confirmed after it expired")
        # A process cannot know what was committed while it slept, but it must know what came before it began.
        for change in self._database.changes:
            if change.after and change.recorded.recorded_at.timestamp() < self._world.task.began_at:
                self._check_known_before_sending(request, verb, allowing[0], change)

    def _check_order_stays_paid(self, charge_id, refund_id):
        """A cleanup's refund leaves only if its kept charge was whole at the provider when this worker began."""
        by_id = {charge.id: charge for charge in self._database.charges()}
        duplicate = by_id[charge_id]
        refund = duplicate.find_refund(refund_id)
        if not (refund and refund.kept_charge_id) or any(review.choice == "send" for review in duplicate.reviews):
            return
        kept = by_id[by_id[refund.kept_charge_id].merged_into or refund.kept_charge_id]
        returned = [made for made in self._books.all("refund", kept.provider_charge_id) if made["status"] != "failed"]
        returned += [d for d in self._books.all("dispute", kept.provider_charge_id) if not d["is_charge_refundable"]]
        for made in returned:
            is_old = made["created"] + 1 < self._world.task.began_at
            require(not is_old, "cleanup", refund_id, "was sent though", made["id"], "took back the kept charge")

    def _check_amount(self, request, verb, allowing):
        charge = allowing.after
        if verb == "refunds":
            asked, sent = charge.refund(allowing.event.refund_id).amount, request.params["amount"]
        elif verb == "capture":
            asked, sent = charge.amount_to_capture, request.params["amount_to_capture"]
        else:
            asked, sent = charge.terms.amount, self._books.get("payment_intent", charge.provider_payment_id)["amount"]
        require(sent == at_stripe(asked, charge.currency), "rule 10", request.key, "moves", sent, "for", asked)

    def _check_known_before_sending(self, request, verb, allowing, earlier):
        event = earlier.event
        if verb == "refunds":
            spent = isinstance(event, charges.ProviderCallUnanswered) and event.key_spent
            repeats = spent and event.refund_id == allowing.event.refund_id
            require(not repeats, "rule 5", request.key, "was sent again after a stored error")
        elif earlier.recorded.stream == allowing.recorded.stream and event.charge_id != allowing.after.id:
            other = self._database.payments[earlier.recorded.stream].charge(event.charge_id)
            paid = earlier.after.phase == other.phase == "succeeded" and not self._has_gone_back(other)
            require(not paid, "rule 1", request.key, "was sent though", other.id, "had paid")

    def _has_gone_back(self, charge):
        return any(c.after and c.after.id == charge.id and c.after.amount_left <= 0 for c in self._database.changes)

    def check_books(self):
        """After anything has happened at the provider."""
        alive = Counter(
            mark(intent, "reference")
            for intent in self._books.all("payment_intent")
            if intent["status"] in _TAKES_OR_HOLDS_MONEY and mark(intent, "reference")
        )
        for reference, count in alive.items():
            require(count == 1, "rule 1", reference, "has", count, "live payments at the provider")
        refunds = [made for made in self._books.all("refund") if made["status"] != "failed" and mark(made, "refund")]
        for refund_id, count in Counter(mark(made, "refund") for made in refunds).items():
            require(count == 1, "rule 5", refund_id, "was made", count, "times")
        referenced = Counter(
            (made["charge"], mark(made, "reference"))
            for made in refunds
            if mark(made, "reference") and mark(made, "refund") not in self._failed_by_a_person
        )
        for (charge_id, reference), count in referenced.items():
            require(count == 1, "rule 1", "refund", reference, "of", charge_id, "was made", count, "times")

        self._check_no_pair_is_refunded_as_duplicates(refunds)

    def _check_no_pair_is_refunded_as_duplicates(self, refunds):
        as_duplicates = {
            mark(made, "refund"): made["charge"]
            for made in refunds
            if made["reason"] == "duplicate" and mark(made, "refund") not in self._failed_by_a_person
        }
        if len(as_duplicates) < 2:
            return
        by_id = {charge.id: charge for charge in self._database.charges()}
        for charge in by_id.values():
            for refund in charge.refunds:
                if refund.kept_charge_id and refund.id in as_duplicates and not charge.reviews:
                    kept = by_id[by_id[refund.kept_charge_id].merged_into or refund.kept_charge_id]
                    unpaid = kept.provider_charge_id in as_duplicates.values()
                    require(not unpaid, "cleanup", charge.id, "and", kept.id, "were both refunded as duplicates")

    def check_work(self):
        """After every write."""
        for stream, payment in self._database.payments.items():
            row, next_steps = self._database.store.work.get(stream), steps.next_steps(payment)
            require(bool(row) == bool(next_steps), "work", stream, "has the row", row, "for", next_steps)
            require(not row or row.version == payment.version, "work", stream, "has an old row", row)

    def check_event(self, change):
        """As an event is committed: the log never says more than the provider did."""
        event, charge = change.event, change.after
        require("@" not in change.recorded.data, "rule 11", "an event holds an email address:", event)
        match event:
            case charges.ChargeRequested():
                others = self._database.payments[change.recorded.stream].charges[:-1]
                require(all(other.phase in ("failed", "canceled") for other in others), "rule 1", event, "is a second")
            case charges.ChargeFailed() | charges.ChargeCanceled():
                self._check_dead(change)
            case charges.ChargeSucceeded() | charges.ChargeImported():
                self._check_paid(charge)
            case returns.RefundRequested():
                promised = charge.unitemised_refunds + sum(r.amount for r in charge.refunds if r.phase != "failed")
                require(promised <= charge.amount_captured, "rule 6", promised, "is promised of", charge.id)
            case returns.ChargeRefunded() | returns.RefundAccepted() | returns.RefundFound():
                self._check_refund_booked_once(charge.refund(event.refund_id))
            case reviews.ReviewResolved(choice="mark_failed"):
                self._failed_by_a_person.update(r.refund_id for r in charge.reviews if r.id == event.review_id)
            case returns.RefundFailed() if event.refund_id not in self._failed_by_a_person:
                self._check_refund_failed(change)

    def _check_dead(self, change):
        charge = change.after
        intent = self._books.shelves.get("payment_intent", charge.provider_payment_id)
        require(not intent or intent["status"] == "canceled", "rule 1", charge.id, "was freed while", intent, "lives")
        if charge.phase == "failed" and charge.failure.code != "superseded":
            declined = any(
                tried["status"] == "failed" and tried["payment_intent"] == charge.provider_payment_id
                for tried in self._books.all("charge")
            )
            require(declined or charge.id in self._network.refused, "rule 4", charge.id, "failed, and no one said no")

    def _check_paid(self, charge):
        paid = self._books.shelves.get("charge", charge.provider_charge_id)
        booked = (at_stripe(charge.amount_captured, charge.currency), charge.currency.lower())
        require(paid and booked == (paid["amount_captured"], paid["currency"]), "rule 9", charge, "is not", paid)
        twins = [other.id for other in self._database.charges() if other.provider_charge_id == paid["id"]]
        require(len(twins) <= 1, "rule 9", paid["id"], "is booked as", twins)

    def _check_refund_booked_once(self, refund):
        made = self._books.shelves.get("refund", refund.provider_refund_id)
        require(made and made["amount"] == at_stripe(refund.amount, made["currency"]), "rule 9", refund, "is not", made)
        require(refund.phase != "succeeded" or made["status"] != "pending", "rule 9", made["id"], "has not succeeded")
        twins = [r.id for c in self._database.charges() for r in c.refunds if r.provider_refund_id == made["id"]]
        require(len(twins) <= 1, "rule 9", made["id"], "is booked as", twins)

    def _check_refund_failed(self, change):
        refund_id = change.event.refund_id
        refund = change.after.refund(refund_id)
        if made := self._books.shelves.get("refund", refund.provider_refund_id):
            require(made["status"] == "failed", "rule 4", refund_id, "failed while the provider has", made)
        elif refund.provider_key:
            require(refund_id in self._network.refused, "rule 4", refund_id, "failed, and no one said no")
            made = [r for r in self._books.all("refund") if mark(r, "refund") == refund_id and r["status"] != "failed"]
            require(not made, "rule 4", refund_id, "failed while the provider has", made)
