"""What the guard promises its callers, judged by what they asked, what they were told and the provider's books."""

from collections import Counter

from ledger.domain import ids
from ledger.providers.stripe.sandbox import sessions
from tests.simulation.database import LEDGER_ID
from tests.simulation.forwarding import is_no, shown_in
from tests.simulation.provider import standing_refunds, tag
from tests.simulation.rules import TAKES_OR_HOLDS_MONEY, require
from tests.simulation.world import DAY, HOUR

_PAYABLE = ("requires_payment_method", "requires_confirmation", "open")


class GuardRules:
    def __init__(self, world, database, books, people):
        self._world = world
        self._database = database
        self._books = books
        self._people = people
        self.handed_out = {}  # each intent and Session that a caller was shown, and the wish that made it
        self._not_told_no = Counter()  # calls, by the mark of their wish
        self._purchases = {}  # by card
        self._challenged = {}  # the intent, by card
        self._objects = {}  # by caller's key
        self._updated = {}  # the amount, by intent
        self._was_restored = False

    def log_was_restored(self):
        self._was_restored = True
        self._objects.clear()

    def note_call(self, wish):
        self._not_told_no[wish.mark] += 1
        if wish.verb == "create" and wish.mark:
            self._purchases[wish.mark] = wish
        if wish.verb == "update":
            self._updated[wish.path.rpartition("/")[2]] = wish.fields["amount"]

    def check_books(self):
        """After anything has happened at the provider, or a caller has been handed something."""
        waiting = (intent for intent in self._books.all("payment_intent") if intent["status"] == "requires_action")
        self._challenged |= {intent["payment_method"]: intent["id"] for intent in waiting}
        for order, ways in self._ways_to_pay().items():
            require(len(ways) == 1, "rule 1", order, "is paid, or can be paid from a browser, by each of", sorted(ways))
        made = (r for r in standing_refunds(self._books) if tag(r, "refund") not in self._people.said_not_made)
        for mark, count in Counter(refund["metadata"].get("wish") for refund in made).items():
            require(mark is None or count == 1, "rule 5", "the refund", mark, "was made", count, "times")

    def _ways_to_pay(self):
        ways = {}
        for made in self._books.all("payment_intent") + self._books.all(sessions.KIND):
            is_payable = made["status"] in _PAYABLE and made["id"] in self.handed_out
            if (is_payable or made["status"] in TAKES_OR_HOLDS_MONEY) and (order := tag(made, "reference")):
                ways.setdefault(order, set()).add((sessions.of_intent(self._books, made["id"]) or made)["id"])
        return ways

    def check_answer(self, wish, key, reply):
        """Also of one that came after its caller had hung up."""
        shown, error = shown_in(reply)
        code = error.get("code")
        if is_no(reply) and not self._was_released(wish):
            self._not_told_no[wish.mark] -= 1
        if shown and key and wish.verb in ("create", "refund"):
            self._check_one_object(wish, key, shown, reply)
        if shown and wish.verb == "refund":
            self._check_refund(wish, shown)
        elif shown:
            require(shown["customer"] == wish.buyer, "privacy", wish.buyer, "was handed", shown)
        if reply.status == 402:
            self._check_card_was_declined(wish)
        if wish.verb == "create":
            self._check_purchase(wish, reply, shown, code)

    def _check_card_was_declined(self, wish):
        """Or it was waiting for its challenge, and the buyer tried another card, which was declined."""
        challenged = self._challenged.get(wish.mark)
        tried = (
            charge
            for charge in self._books.all("charge")
            if charge["payment_method"] == wish.mark or charge["payment_intent"] == challenged
        )
        is_declined = any(charge["status"] == "failed" for charge in tried)
        require(is_declined, "rule 4", wish.mark, "was never declined, and its caller gets a card error")

    def _check_one_object(self, wish, key, shown, reply):
        """A key whose own refund was not made stands for its name, whose refund may fail or be joined by a late one."""
        first = self._objects.setdefault(key, shown["id"])
        use = self._database.store.answers.get(ids.derive("guard", LEDGER_ID, key))
        if use and "metadata[refund_reference]" in wish.fields and "onceledger-repeat" in reply.headers:
            made = {tag(refund, "refund") for refund in self._books.all("refund")}
            if use.location not in made - self._people.said_not_made:
                return
        require(first == shown["id"], "rule 2", key, "was answered with", first, "and then with", shown["id"])

    def _check_refund(self, wish, refund):
        name = "charge" if "charge" in wish.fields else "payment_intent"
        is_as_asked = refund[name] == wish.fields[name] and wish.amount in (None, refund["amount"])
        require(is_as_asked, "rule 12", wish, "was answered with", refund)

    def _check_purchase(self, wish, reply, shown, code):
        if shown:
            amount = shown.get("amount") or shown["amount_subtotal"]
            amounts = wish.amount, self._updated.get(shown["id"])
            is_as_asked = tag(shown, "reference") == wish.order and amount in amounts
            require(is_as_asked, "rule 12", wish, "was answered with", shown)
            if shown["id"] not in self.handed_out:
                self.handed_out[shown["id"]] = wish
                self.check_books()
            if "onceledger-repeat" in reply.headers and reply.status == 200:
                self._check_repeat(wish, shown)
        if reply.status == 402 or code == "reference_in_use":
            self._check_card_has_not_paid(wish, code)
        if code == "reference_refunded":
            returns = self._books.all("refund") + self._books.all("dispute")
            is_returned = any(tag(self._books.get("charge", r["charge"]), "reference") == wish.order for r in returns)
            is_asked = any(charge.refunds for charge in self._database.charges() if charge.reference == wish.order)
            require(is_returned or is_asked, "rule 12", wish.order, "is said to be refunded, and nobody refunded it")

    def _check_repeat(self, wish, shown):
        """Whoever is told that the order is paid will ship it."""
        if shown["status"] != "succeeded":
            return
        began_at, paid = self._world.task.began_at, self._books.get("charge", shown["latest_charge"])
        require(wish.mark in (None, paid["payment_method"]), "rule 12", wish, "is told of another card's payment")
        refunds = (r for r in self._books.all("refund", paid["id"]) if r["status"] == "succeeded")
        back = sum(refund["amount"] for refund in refunds if refund["created"] + 1 < began_at)
        require(back < paid["amount_captured"], "rule 12", wish.order, "is said to be paid, and had been refunded")

    def _check_card_has_not_paid(self, wish, code):
        """A caller that is told no about its own recent payment asks its customer to pay again."""
        if self._was_restored or self._world.has_wrong_clocks:
            return  # the guard then cannot know the call's terms, or its age
        for intent in self._books.all("payment_intent"):
            if wish.mark and intent["status"] == "succeeded" and intent["payment_method"] == wish.mark:
                is_recent = self._world.time - intent["created"] < DAY - HOUR and intent["id"] not in self._updated
                was_paid = self._books.get("charge", intent["latest_charge"])["created"] + 1 < self._world.task.began_at
                require(not (is_recent and was_paid), "rule 12", wish.mark, "has paid, and its caller is told", code)

    def _was_released(self, wish):
        """Its card placed a hold, which someone has since cancelled or asked to. To be told no is then the truth."""
        held = (c for c in self._books.all("charge") if c["payment_method"] == wish.mark and c["status"] != "failed")
        called_off = {charge.provider_payment_id for charge in self._database.charges() if charge.cancel_reason}
        intents = [self._books.get("payment_intent", c["payment_intent"]) for c in held]
        return bool(intents) and all(
            intent["status"] == "canceled" or (intent["status"] == "requires_capture" and intent["id"] in called_off)
            for intent in intents
        )

    def check_end(self):
        """If every call for it was told no, it did not happen. And a card is charged only on its own call's terms."""
        for charge in self._books.all("charge"):
            if wish := self._purchases.get(charge["payment_method"]):
                amounts = wish.amount, self._updated.get(charge["payment_intent"])
                require(
                    charge["customer"] == wish.buyer and charge["amount"] in amounts, "rule 12", wish, "paid", charge
                )
        moved = [charge["payment_method"] for charge in self._books.all("charge") if charge["status"] != "failed"]
        moved += [refund["metadata"].get("wish") for refund in standing_refunds(self._books)]
        for mark in filter(None, moved):
            is_denied = self._not_told_no.get(mark) == 0
            require(not is_denied, "rule 4", mark, "moved money, and every call for it was told no")

    def unpaid(self, orders):
        """Those for which nothing takes or holds money, but for a card's challenge that was left open."""
        taken = {
            tag(intent, "reference")
            for intent in self._books.all("payment_intent")
            if intent["status"] in ("succeeded", "requires_capture", "processing") or self._outlives_its_page(intent)
        }
        return [order for order in orders if order not in taken]

    def _outlives_its_page(self, intent):
        """A promotion code completed the page during a challenge. That may still pay, and nobody can cancel it."""
        page = sessions.of_intent(self._books, intent["id"])
        is_free = page and page["status"] == "complete" and not page["amount_total"]
        return is_free and intent["status"] == "requires_action"

    def check_served(self, order, reply):
        shown, error = shown_in(reply)
        require(shown and shown["status"] == "succeeded", "progress", "the unpaid", order, "cannot be paid:", error)
