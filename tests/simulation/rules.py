"""The rules of the design, checked whenever the log or the provider's books change.

They are written from the events and the provider's objects, and not from the domain's own sums.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import combinations

from ledger.domain import steps
from ledger.domain.events import charges, operations, reviews
from ledger.domain.events import refunds as refund_events
from ledger.providers.stripe.sandbox import sessions
from tests.simulation.provider import paid_id, standing_refunds, tag
from tests.simulation.world import Violation

# What to multiply and divide ISO 4217 minor units by, from Stripe's documentation.
_STRIPE_UNITS = {"USD": (1, 1), "JPY": (1, 1), "KWD": (1, 1), "ISK": (100, 1), "MGA": (1, 100)}
CURRENCIES = tuple(_STRIPE_UNITS)
BATCH_JOB = "batch job"
OTHER_SHOPS_CUSTOMER = "cus_of_another_shop"

# What the processor may append to one payment, and how much more for each event of anyone else's.
_MOST_EVENTS, _MORE_FOR_EACH = 85, 15

TAKES_OR_HOLDS_MONEY = ("succeeded", "requires_capture", "processing", "requires_action")


def at_stripe(amount, currency):
    times, divided_by = _STRIPE_UNITS[currency.upper()]
    return amount * times // divided_by


def from_stripe(amount, currency):
    divided_by, times = _STRIPE_UNITS[currency.upper()]
    return amount * times // divided_by


def require(holds, rule, *facts):
    if not holds:
        raise Violation(f"{rule}: {' '.join(map(str, facts))}")


def has_gone_back(books, provider_charge_id, before):
    """Whether all of the provider's charge had been refunded or charged back by then."""
    returned = returns_of(books, provider_charge_id, before)
    gone = sum(made.get("withdrawn", made["amount"]) for made in returned)
    return gone >= books.get("charge", provider_charge_id)["amount_captured"]


def returns_of(books, provider_charge_id, before):
    chargebacks = [d for d in books.all("dispute", provider_charge_id) if not d["is_charge_refundable"]]
    return [made for made in standing_refunds(books, provider_charge_id) + chargebacks if made["created"] + 1 < before]


def is_another_shops(database, charge):
    opening = next(change.event for change in database.changes if change.after and change.after.id == charge.id)
    return charge.terms.provider_customer == OTHER_SHOPS_CUSTOMER and opening.source == "provider"


@dataclass
class People:
    """What people answered in reviews. They answer at random, and the ledger must take their word."""

    said_not_made: set = field(default_factory=set)  # refunds
    said_send: dict = field(default_factory=dict)  # the evidence that they saw, by refund and kind of review

    def sent_knowing_of(self, refund_id, lost_id):
        return lost_id in " ".join(self.said_send.get((refund_id, "refund_after_restore"), ()))


class Rules:
    def __init__(self, world, database, books, network):
        self._world = world
        self._database = database
        self._books = books
        self._network = network
        self._answers = {}
        self.people = People()
        self._batched = {}
        self._was_restored = False
        self._odd_before_started = False  # an intent showed an unknown status while it was still a spare
        self._settlers = []  # the task and time of each review that was resolved

    def log_was_restored(self):
        self._was_restored = True
        self._batched = {charge.id: self._batched.get(charge.id) for charge in self._database.charges()}
        self._network.sends.clear()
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

    def check_books(self):
        """After anything has happened at the provider."""
        alive = Counter(
            tag(intent, "reference")
            for intent in self._books.all("payment_intent")
            if intent["status"] in TAKES_OR_HOLDS_MONEY and tag(intent, "reference")
        )
        for reference, count in alive.items():
            require(count == 1, "rule 1", reference, "has", count, "live payments at the provider")
        refunds = [made for made in standing_refunds(self._books) if tag(made, "refund")]
        for refund_id, count in Counter(tag(made, "refund") for made in refunds).items():
            require(count == 1, "rule 5", refund_id, "was made", count, "times")
        # Whether the ledger could have stopped a refund beside one of these is judged as that refund leaves.
        refunds = [made for made in refunds if tag(made, "refund") not in self.people.said_not_made]
        for one, other in combinations((made for made in refunds if tag(made, "reference")), 2):
            if (one["charge"], tag(one, "reference")) == (other["charge"], tag(other, "reference")):
                ids = tag(one, "refund"), tag(other, "refund")
                was_chosen = self.people.sent_knowing_of(*ids) or self.people.sent_knowing_of(*ids[::-1])
                require(was_chosen, "rule 1", "refund", tag(one, "reference"), "of", one["charge"], "was made twice")
        # The first gap again: a bank handed the refund back, and then a try that had outlived its key made it anew.
        handed_back = {tag(made, "refund") for made in self._books.all("refund") if made["status"] == "failed"}
        self._check_no_pair_is_refunded_as_duplicates([r for r in refunds if tag(r, "refund") not in handed_back])

    def _check_no_pair_is_refunded_as_duplicates(self, refunds):
        as_duplicates = {
            tag(made, "refund"): made["charge"]
            for made in refunds
            if made["reason"] == "duplicate"
            and (tag(made, "refund"), "kept_charge_returned") not in self.people.said_send
        }
        if len(as_duplicates) < 2:
            return
        by_id = {charge.id: charge for charge in self._database.charges()}
        for charge in by_id.values():
            for refund in charge.refunds:
                if (
                    refund.kept_charge_id
                    and refund.id in as_duplicates
                    and not by_id[refund.kept_charge_id].merged_into
                ):
                    unpaid = paid_id(self._books, by_id[refund.kept_charge_id]) in as_duplicates.values()
                    require(not unpaid, "cleanup", charge.id, "and its kept charge were both refunded as duplicates")

    def check_caught_up(self):
        """As a hold ends, the log knows all of ours that takes or returns money."""
        known = self._database.charges()
        payments = {charge.provider_payment_id for charge in known}
        # A hosted page makes its payment by itself, and the log learns of it from the page.
        payments |= {self._books.get(sessions.KIND, c.session_id)["payment_intent"] for c in known if c.session_id}
        for intent in self._books.all("payment_intent"):
            if tag(intent, "charge") and intent["status"] in TAKES_OR_HOLDS_MONEY:
                require(intent["id"] in payments, "restore", intent["id"], "is still forgotten")
        refunds = {r.id for charge in known for r in charge.refunds if r.provider_key or r.provider_refund_id}
        for made in standing_refunds(self._books):
            require(tag(made, "refund") in (None, *refunds), "restore", made["id"], "is still forgotten")

    def check_work(self):
        """After every write."""
        for stream, payment in self._database.payments.items():
            row, next_steps = self._database.store.work.get(stream), steps.next_steps(payment)
            require(bool(row) == bool(next_steps), "work", stream, "has the row", row, "for", next_steps)
            require(not row or row.version == payment.version, "work", stream, "has an old row", row)
            if row and row.lane == "charges":
                batched = all(self._batched.get(step.charge_id) for step in next_steps)
                require(not batched, "lanes", stream, "came in a batch and waits among the checkouts")

    def check_release(self, release):
        """A worker whose last read of a payment showed an unknown status leaves a person asked."""
        task, payment = self._world.task, self._database.payments.get(release.subject)
        if not payment or payment.version != release.version:
            return
        if any(name != task.name and time >= task.began_at for name, time in self._settlers):
            return  # a newer word from the provider may have settled it
        for charge in payment.charges:
            is_ours = charge.is_open and not charge.is_imported
            if is_ours and self._network.unknown_statuses.get((task.name, charge.provider_payment_id)):
                asked = any(r.kind == "unknown_status" and (r.is_open or r.choice) for r in charge.reviews)
                require(asked, "rule 4", charge.id, "has an unknown status, and nobody is asked")

    def check_event(self, change):
        """As an event is committed: the log never says more than the provider did."""
        event, charge = change.event, change.after
        require("@" not in change.recorded.data, "rule 11", "an event holds an email address:", event)
        if charge and change.recorded.version > _MOST_EVENTS:
            actors = Counter(
                recorded.actor == "processor" for recorded in self._database.store.streams[change.recorded.stream]
            )
            most = _MOST_EVENTS + _MORE_FOR_EACH * actors[False]
            require(actors[True] <= most, "rule 14", change.recorded.stream, "has taken over", most, "events")
        match event:
            case operations.RestoreDetected():
                is_warranted = self._was_restored or self._a_spare_had_an_unknown_status(event.log_end)
                require(is_warranted, "restart", "nothing was lost, and the alarm is raised:", event)
            case charges.ChargeRequested():
                self._batched[charge.id] = change.recorded.actor == BATCH_JOB
                self._check_reference_was_free(change)
            case charges.ChargeStarted():
                self._odd_before_started |= event.provider_payment_id in self._odd_intents()
                self._check_terms(change)
            case charges.CancelRequested():
                self._check_reason(change)
            case charges.ChargeFailed():
                self._check_dead(change)
            case charges.ChargeCanceled():
                self._check_dead(change)
                if change.before.phase == "requested":
                    self._check_reason(change)
            case charges.ChargeSucceeded() | charges.ChargeImported():
                self._check_paid(change)
            case refund_events.RefundRequested():
                promised = charge.unitemised_refunds + sum(r.amount for r in charge.refunds if r.phase != "failed")
                require(promised <= charge.amount_captured, "rule 6", promised, "is promised of", charge.id)
                if event.reason == "duplicate":
                    self._check_a_twin_pays(charge)
            case refund_events.ChargeRefunded() | refund_events.RefundAccepted() | refund_events.RefundFound():
                self._check_refund_booked_once(charge.refund(event.refund_id))
                if (before := change.before.find_refund(event.refund_id)) and before.phase == "failed":
                    self._check_lateness_is_told(change, event.refund_id)
            case reviews.ReviewResolved():
                self._note_answer(event, next(review for review in charge.reviews if review.id == event.review_id))
            case refund_events.RefundFailed():
                self._check_refund_failed(change)

    def _a_spare_had_an_unknown_status(self, log_end):
        """For all that the ledger can tell, such a payment holds money."""
        known = self._database.changes[:log_end]
        started = {change.event.provider_payment_id for change in known if change.recorded.type == "ChargeStarted"}
        return bool(self._odd_before_started or self._odd_intents() - started)

    def _odd_intents(self):
        return {intent for (_, intent), odd in self._network.unknown_statuses.items() if odd}

    def _note_answer(self, event, review):
        self._settlers.append((self._world.task.name, self._world.time))
        if event.choice == "mark_failed":
            self.people.said_not_made.add(review.refund_id)
        if event.choice == "send":
            self.people.said_send.setdefault((review.refund_id, review.kind), []).append(review.evidence)

    def _check_reference_was_free(self, change):
        for other in change.payment.charges[:-1]:
            if other.phase not in ("failed", "canceled"):
                other_payer = (
                    other.is_imported and other.terms.provider_customer != change.after.terms.provider_customer
                )
                require(other_payer and other.adopted, "rule 1", change.event, "is a second")

    def _check_terms(self, change):
        """Only a payment that is to be cancelled unconfirmed may be another request's."""
        charge = self._database.payments[change.recorded.stream].charge(change.after.id)
        intent, terms = self._books.get("payment_intent", change.event.provider_payment_id), charge.terms
        if charge.session_id:
            page = self._books.get(sessions.KIND, charge.session_id)
            require(page["payment_intent"] == intent["id"], "rule 13", charge.id, "took another page's payment")
            return
        theirs = (intent["customer"] if charge.guard else tag(intent, "customer"), intent["amount"])
        superseded = charge.failure and charge.failure.code == "superseded"
        ours = (terms.provider_customer if charge.guard else terms.customer, at_stripe(terms.amount, terms.currency))
        require(superseded or theirs == ours, "rule 13", charge.id, "for", ours, "took a payment for", theirs)

    def _check_reason(self, change):
        event, books = change.event, self._books
        require(event.reason != "expired" or not change.before.voucher, "expiry", event.charge_id, "is a voucher")
        if event.reason == "already_paid":
            paid = [c for c in change.payment.charges if c.phase == "succeeded"]
            card = change.after.terms.payment_method  # one card makes one payer
            paid = [c for c in paid if c.terms.payment_method == card or not is_another_shops(self._database, c)]
            # One that was booked after this worker's reads is taken at the log's word.
            fresh = {c.after.id for c in self._since_task_began() if c.before is None and c.after}
            pays = any(
                c.id in fresh or not has_gone_back(books, paid_id(books, c), self._world.task.began_at) for c in paid
            )
            require(pays, "rule 12", event.charge_id, "was called off as paid, and nothing pays")

    def _check_a_twin_pays(self, charge):
        """Only for a pair that any grading would call duplicates."""
        paid = [other for other in self._database.charges() if other.phase == "succeeded" and other.id != charge.id]
        if len(paid) != 1 or any(
            c.after and c.after.id == paid[0].id and not (c.before and c.before.amount_captured)
            for c in self._since_task_began()
        ):
            return
        (twin,) = paid
        facts = [
            (c.amount_captured, c.terms.provider_customer, c.terms.payment_method or "pm_card_visa")
            for c in (charge, twin)
        ]
        are_alike = (
            facts[0] == facts[1]
            and abs(charge.created_at - twin.created_at) < timedelta(minutes=10)
            and len({charge.reference, twin.reference} - {None}) < 2
        )
        require(
            not are_alike or twin.amount_left > 0, "cleanup", charge.id, "is refunded though", twin.id, "has gone back"
        )

    def _since_task_began(self):
        began_at = self._world.task.began_at
        return [
            change for change in self._database.changes if change.recorded.recorded_at.timestamp() >= began_at - 0.001
        ]

    def _check_lateness_is_told(self, change, refund_id=None):
        charge = self._database.payments[change.recorded.stream].charge(change.after.id)
        told = any((review.kind, review.refund_id) == ("late_success", refund_id) for review in charge.reviews)
        require(told, "rule 9", refund_id or charge.id, "moved money after it was given up, and nobody is told")

    def _check_dead(self, change):
        charge = change.after
        if charge.is_imported:
            tried = self._books.objects.get("charge", charge.provider_charge_id)
            intent = self._books.get("payment_intent", charge.provider_payment_id or tried["payment_intent"])
            attempts = [c["status"] for c in self._books.all("charge") if c["payment_intent"] == intent["id"]]
            require(intent["status"] == "canceled" or "failed" in attempts, "rule 1", charge.id, "was freed alive")
            return
        intent = self._books.objects.get("payment_intent", charge.provider_payment_id)
        page = self._books.objects.get(sessions.KIND, charge.session_id)
        require(not page or page["status"] != "open", "rule 1", charge.id, "was freed while", page, "is open")
        ends = ("canceled", "requires_payment_method") if page else ("canceled",)  # a closed page takes no other card
        require(not intent or intent["status"] in ends, "rule 1", charge.id, "was freed while", intent, "lives")
        if charge.phase == "failed" and charge.failure.code != "superseded":
            declined = any(
                tried["status"] == "failed" and tried["payment_intent"] == charge.provider_payment_id
                for tried in self._books.all("charge")
            )
            require(declined or charge.id in self._network.refused, "rule 4", charge.id, "failed, and no one said no")

    def _check_paid(self, change):
        charge = change.after
        paid = self._books.objects.get("charge", paid_id(self._books, charge))
        booked = (at_stripe(charge.amount_captured, charge.currency), charge.currency.lower())
        require(paid and booked == (paid["amount_captured"], paid["currency"]), "rule 9", charge, "is not", paid)
        require(charge.provider_payment_id in (None, paid["payment_intent"]), "rule 13", charge, "did not make", paid)
        for name in ("provider_charge_id", "provider_payment_id"):
            paying = (other for other in self._database.charges() if other.phase == "succeeded")
            twins = [other.id for other in paying if getattr(other, name) in (paid["id"], paid["payment_intent"])]
            require(len(twins) <= 1, "rule 9", paid["id"], "is booked as", twins)
        if not charge.is_imported and any(
            earlier.after and earlier.after.id == charge.id and earlier.after.is_dead
            for earlier in self._database.changes
            if earlier.recorded.position < change.recorded.position
        ):
            self._check_lateness_is_told(change)

    def _check_refund_booked_once(self, refund):
        made = self._books.objects.get("refund", refund.provider_refund_id)
        require(made and made["amount"] == at_stripe(refund.amount, made["currency"]), "rule 9", refund, "is not", made)
        require(refund.phase != "succeeded" or made["status"] != "pending", "rule 9", made["id"], "has not succeeded")
        twins = [r.id for c in self._database.charges() for r in c.refunds if r.provider_refund_id == made["id"]]
        require(len(twins) <= 1, "rule 9", made["id"], "is booked as", twins)

    def _check_refund_failed(self, change):
        refund_id = change.event.refund_id
        refund = change.after.refund(refund_id)
        if made := self._books.objects.get("refund", refund.provider_refund_id):
            require(made["status"] == "failed", "rule 4", refund_id, "failed while the provider has", made)
        elif refund.provider_key and change.event.failure.code != "failed_in_review":
            sends = self._network.sends[refund.provider_key]
            # The guard cannot try again by itself, so it withdraws a refund that met a pause, a 401 or a 429.
            is_unsent = refund.guard and change.event.failure.code == "paused" and not sends
            is_turned_away = refund.provider_key in self._network.turned_away
            said_no = is_unsent or is_turned_away or refund_id in self._network.refused
            require(said_no, "rule 4", refund_id, "failed, and no one said no")
            require(is_unsent or sends == 1, "rule 4", refund_id, "failed on the answer to one of", sends, "tries")
            made = [made for made in standing_refunds(self._books) if tag(made, "refund") == refund_id]
            require(not made, "rule 4", refund_id, "failed while the provider has", made)
