"""The rules of the design, checked as a request leaves a process."""

from collections import Counter

from ledger.domain.events import charges, refunds
from tests.simulation.provider import paid_id, standing_refunds, tag
from tests.simulation.rules import at_stripe, has_gone_back, require, returns_of

_MOST_CANCELS_OF_A_VOUCHER = 5


class SendRules:
    def __init__(self, world, database, books, network, people, keys):
        self._world = world
        self._database = database
        self._books = books
        self._network = network
        self._people = people
        self._keys = keys
        self._voucher_cancels = Counter()

    def check(self, request):
        if request.method != "POST":
            return
        verb = request.path.rpartition("/")[2]
        if verb == "cancel":
            self._check_cancel(request.path.split("/")[3], request.key)
        if verb not in ("confirm", "capture", "refunds") and not request.params.get("confirm"):
            return
        if verb in ("confirm", "capture") and self._is_callers_call_on_an_ended_intent(request, verb):
            return
        allowing = [c for c in self._database.changes if vars(c.event).get("provider_key") == request.key]
        require(allowing, "rule 3", "no committed event holds the key", request.key)
        scope = "refunds" if verb == "refunds" else "charges"
        require(scope not in self._database.controls.pauses, "pause", request.key, "was sent during a pause")
        require(not self._database.store.hold, "restore", request.key, "was sent during a hold")
        self._check_amount(request, verb, allowing[0])
        # A process cannot know what was committed while it slept, but it must know what came before it began.
        began_at = self._world.task.began_at
        known = [c for c in self._database.changes if c.after and c.recorded.recorded_at.timestamp() < began_at]
        if verb == "refunds":
            self._check_refund(request, allowing[0], known)
        else:
            self._check_payment(request, verb, allowing[0], known)

    def _is_callers_call_on_an_ended_intent(self, request, verb):
        """It can move nothing, and the guard passes it on for the provider to refuse."""
        is_callers = request.key is None or request.key.startswith("caller")
        ends = ("canceled", "succeeded") if verb == "confirm" else ("canceled",)
        return is_callers and self._books.get("payment_intent", request.path.split("/")[3])["status"] in ends

    def _check_cancel(self, intent_id, key):
        if not tag(self._books.get("payment_intent", intent_id), "charge"):
            asks = (c for c in self._database.changes if isinstance(c.event, charges.CancelRequested))
            asked = any(c.after.provider_payment_id == intent_id and c.recorded.actor != "processor" for c in asks)
            require(asked, "rule 13", intent_id, "is other code's, and nobody asked to cancel it")
        action = self._books.get("payment_intent", intent_id)["next_action"] or {}
        if self._world.is_calm and not self._world.is_stormy and action.get("type") == "oxxo_display_details":
            # A key that an outage has spent is sent again until the provider forgets it.
            is_spent = (stored := self._books.objects.get("key", key)) and stored["reply"][0] == 500
            self._voucher_cancels[intent_id] += not is_spent
            is_few = self._voucher_cancels[intent_id] <= _MOST_CANCELS_OF_A_VOUCHER
            require(is_few, "rule 14", "the voucher of", intent_id, "is cancelled again and again")

    def _check_amount(self, request, verb, allowing):
        charge = allowing.after
        if verb == "refunds":
            asked, sent = charge.refund(allowing.event.refund_id).amount, request.params["amount"]
        elif isinstance(allowing.event, charges.CallForwarded):
            return  # the caller chose the amount, and `GuardRules` holds the answer to it
        elif verb == "capture":
            asked, sent = charge.amount_to_capture, request.params["amount_to_capture"]
        else:
            asked, sent = charge.terms.amount, self._books.get("payment_intent", charge.provider_payment_id)["amount"]
        require(sent == at_stripe(asked, charge.currency), "rule 10", request.key, "moves", sent, "for", asked)

    def _check_payment(self, request, verb, allowing, known):
        charge, stream = allowing.after, allowing.recorded.stream
        require(charge.provider_payment_id in request.path, "rule 3", request.key, "is for another intent")
        is_callers = isinstance(allowing.event, charges.CallForwarded)
        if is_callers and self._books.get("payment_intent", charge.provider_payment_id)["status"] == "canceled":
            return  # it can move nothing, and the guard passes it on for the provider to refuse
        if verb == "confirm" and (expires_at := charge.terms.expires_at):
            require(self._world.now() < expires_at, "expiry", charge.id, "was confirmed after it expired")
        paid_before = {c.after.id for c in known if c.recorded.stream == stream and c.after.phase == "succeeded"}
        for other in self._database.payments[stream].charges:
            is_same_payer = other.terms.provider_customer == charge.terms.provider_customer
            if other.id != charge.id and other.id in paid_before and (is_same_payer or not other.adopted):
                states = (c.after for c in self._database.changes if c.after and c.after.id == other.id)
                went_back = any(state.amount_captured and state.amount_left <= 0 for state in states)
                is_merged = other.phase != "succeeded"
                require(went_back or is_merged, "rule 1", request.key, "was sent though", other.id, "had paid")

    def _check_refund(self, request, allowing, known):
        refund = allowing.after.refund(allowing.event.refund_id)
        for change in known:
            spent = isinstance(change.event, charges.ProviderCallUnanswered) and change.event.key_spent
            require(
                not spent or change.event.refund_id != refund.id, "rule 5", refund.id, "was sent after a stored 500"
            )
        self._keys.check_sent(refund.id, self._database.changes)
        paid = paid_id(self._books, allowing.after)
        self._check_no_lost_refund_turned_up(refund, paid)
        if refund.rests_on and (refund.id, "kept_charge_returned") not in self._people.said_send:
            self._check_order_stays_paid(refund, paid)

    def _check_no_lost_refund_turned_up(self, refund, paid):
        """If its read could show a refund that the log had given up or forgotten, a person saw that one too."""
        events = [change.event for change in self._database.changes]
        lost = {e.refund_id for e in events if isinstance(e, refunds.RefundFailed) and not e.provider_refund_id}
        lost |= {e.refund_id for e in events if isinstance(e, refunds.RefundFound) and e.forgotten}
        for made in standing_refunds(self._books, paid):
            if (other_id := tag(made, "refund")) in lost and made["id"] in (self._network.refunds_seen() or ()):
                was_shown = self._people.sent_knowing_of(refund.id, other_id)
                require(was_shown, "rule 4", refund.id, "was sent though", other_id, "had turned up")

    def _check_order_stays_paid(self, refund, paid):
        """A duplicate's refund leaves only if another payment paid at the provider when this worker began."""
        books, began_at = self._books, self._world.task.began_at
        latest = {c.after.id: c.after for c in self._database.changes if c.after and c.after.phase == "succeeded"}
        others = {paid_id(books, latest[kept_id]) for kept_id in refund.rests_on} - {paid}
        is_gone = returns_of if refund.kept_charge_id else has_gone_back
        pays = any(not is_gone(books, other, began_at) for other in others)
        require(pays, "cleanup", refund.id, "was sent though no other payment pays for the order")
