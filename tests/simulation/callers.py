"""Code that was written for Stripe and now calls the guard, and the browsers of its buyers."""

from dataclasses import dataclass
from itertools import count

from tests.simulation.forwarding import post, shown_in
from tests.simulation.rules import at_stripe
from tests.simulation.shop import AMOUNT, CARDS
from tests.simulation.world import Crash

INTENTS, SESSIONS = "/v1/payment_intents", "/v1/checkout/sessions"
_MOST_TRIES = 5


@dataclass(eq=False)
class Wish:
    """One thing that a caller wants done once, however often it asks. Its `mark` shows in the provider's books."""

    verb: str
    path: str
    fields: dict
    key: str | None = None
    order: str | None = None
    buyer: str | None = None
    amount: int | None = None
    mark: str | None = None


class Callers:
    def __init__(self, world, books, guard, shop, rules):
        self._world = world
        self._rng = world.rng
        self._books = books
        self._guard = guard
        self._shop = shop
        self._rules = rules
        self._numbers = count(1)
        self._wishes = []
        self._holds = world.chance({"capture": 0.8, "refunds": 0}.get(world.focus, 0.2))
        styles = ("server",) if world.theme == "guard refunds" else ("server", "server", "browser", "page")
        self._styles = self._rng.choices(styles, k=2)

    def choices(self):
        """Each thing that could be done now, as (weight, action, arguments)."""
        intents = self._books.all("payment_intent")
        is_paid = any(intent["status"] == "succeeded" for intent in intents)
        yield (2 if is_paid else 14), self.buy, ()
        yield 8, self._repeat, ()
        for object_id, wish in self._rules.handed_out.items():
            if session := self._books.objects.get("checkout.session", object_id):
                yield (10 if session["status"] == "open" else 0.3), self._pay_in_browser, (object_id,)
                yield 0.5, self._change, (wish, f"{SESSIONS}/{object_id}", "expire")
                continue
            status, path = self._books.get("payment_intent", object_id)["status"], f"{INTENTS}/{object_id}"
            is_unpaid = status in ("requires_payment_method", "requires_confirmation", "requires_action")
            yield (8 if is_unpaid else 0.3), self._pay_in_browser, (object_id,)
            yield (3 if is_unpaid else 0.3), self._confirm, (wish, path)
            yield (1.5 if is_unpaid else 0.1), self._update, (wish, path)
            yield (1 if status.startswith("requires_") else 0.1), self._change, (wish, path, "cancel")
        for intent in intents:
            if intent["status"] == "requires_capture":
                yield 10, self._capture, (intent,)
            if intent["status"] == "succeeded":
                yield (25 if self._world.theme == "guard refunds" else 4), self._refund, (intent,)

    def buy(self):
        """A second wish for an order has a new card, and may have another amount or, by mistake, another buyer."""
        world, is_first = self._world, not self._wishes
        buyer = "cus_2" if not is_first and world.chance(0.3) else "cus_1"
        amount = 2 * AMOUNT if not is_first and world.chance(0.3) else AMOUNT
        order, style = self._rng.choice(self._shop.references), self._rng.choice(self._styles)
        self._ask(self._purchase(style, order, buyer, amount, self._card(), self._holds))

    def pay_an_old_tab(self):
        """By now the ledger has stopped reading it."""
        if tabs := list(self._rules.handed_out):
            self._books.pay_in_browser(self._rng.choice(tabs), None, self._card("visa"))

    async def buy_at_last(self, order):
        """With a good card, once nothing goes wrong any more."""
        wish = self._purchase("server", order, "cus_3", AMOUNT, self._card("visa"), holds=False)
        self._rules.check_served(order, await self._call(wish, wish.key, is_heard=True))

    def _purchase(self, style, order, buyer, amount, card, holds):
        currency = self._shop.currency
        amount, capture = at_stripe(amount, currency), "manual" if holds else "automatic"
        fields = {"customer": buyer, "metadata[order_id]": order}
        if style == "page":
            fields |= {
                "mode": "payment",
                "success_url": "https://shop.example/thanks",
                "line_items[0][quantity]": 1,
                "line_items[0][price_data][currency]": currency.lower(),
                "line_items[0][price_data][unit_amount]": amount,
                "line_items[0][price_data][product_data][name]": "Boots",
                "payment_intent_data[capture_method]": capture,
            }
            return Wish("create", SESSIONS, fields, self._key(), order, buyer, amount)
        fields |= {"amount": amount, "currency": currency.lower(), "capture_method": capture}
        fields |= {"receipt_email": f"{buyer}@example.com"}
        if style == "browser":
            return Wish("create", INTENTS, fields, self._key(), order, buyer, amount)
        fields |= {"confirm": "true", "payment_method": card}
        return Wish("create", INTENTS, fields, self._key(), order, buyer, amount, card)

    def _confirm(self, made, path):
        card = self._card()
        self._ask(
            Wish("confirm", f"{path}/confirm", {"payment_method": card}, self._key(), buyer=made.buyer, mark=card)
        )

    def _update(self, made, path):
        fields = {"amount": at_stripe(3 * AMOUNT, self._shop.currency)}
        self._ask(Wish("update", path, fields, self._key(), buyer=made.buyer))

    def _change(self, made, path, verb):
        self._ask(Wish(verb, f"{path}/{verb}", {}, self._key(), buyer=made.buyer))

    def _capture(self, intent):
        part = self._rng.choice(({}, {"amount_to_capture": intent["amount"] // 2}))
        self._ask(Wish("capture", f"{INTENTS}/{intent['id']}/capture", part, self._key(), buyer=intent["customer"]))

    def _refund(self, intent):
        mark, share = f"wish-{next(self._numbers)}", self._rng.choice((None, 4, 4, 4, 2))
        amount = share and at_stripe(AMOUNT // share, intent["currency"])
        fields = self._rng.choice(({"payment_intent": intent["id"]}, {"charge": intent["latest_charge"]}))
        fields |= {"metadata[wish]": mark} | ({"amount": amount} if amount else {})
        if name := self._rng.choice((None, None, "return-1", "return-2")):
            fields["metadata[refund_reference]"] = name
        self._ask(Wish("refund", "/v1/refunds", fields, self._key(), amount=amount, mark=mark))

    def _pay_in_browser(self, object_id):
        """The tab may have been left open for days. On a hosted page a promotion code may change the total."""
        world = self._world
        has_code = object_id.startswith("cs_") and world.chance(0.15)
        total = at_stripe(self._rng.choice((0, AMOUNT // 2)), self._shop.currency) if has_code else None
        world.after(world.a_while(), self._books.pay_in_browser, object_id, total, self._card())

    def _card(self, name=None):
        if name is None:
            (name,) = self._rng.choices(list(CARDS), CARDS.values())
            name = "visa" if self._world.focus in ("capture", "refunds") and self._world.chance(0.6) else name
        return f"pm_card_{name}_{next(self._numbers)}"

    def _key(self):
        return None if self._world.chance(0.15) else f"caller-key-{next(self._numbers)}"

    def _ask(self, wish):
        self._wishes.append(wish)
        self._send(wish, wish.key, _MOST_TRIES)
        if self._world.strikes("shop sends a request twice"):
            self._send_again(wish, _MOST_TRIES)

    def _repeat(self):
        """The job runs again."""
        self._send_again(self._rng.choice(self._wishes[-3:]), _MOST_TRIES)

    def _send_again(self, wish, tries):
        is_same_key = self._world.chance(0.5)
        self._world.reach("caller", "repeats under the same key" if is_same_key else "repeats under a new key")
        self._send(wish, wish.key if is_same_key else self._key(), tries)

    def _send(self, wish, key, tries):
        self._world.spawn("guard", self._try(wish, key, tries))

    async def _try(self, wish, key, tries):
        world = self._world
        if hangs_up := world.chance(0.2):
            world.reach("caller", "hangs up")
            self._come_back(wish, tries, world.some_seconds(0.01, 30))
        try:
            reply = await self._call(wish, key, is_heard=not hangs_up)
        except Crash:
            reply = None
        if not hangs_up and (reply is None or reply.status >= 429):
            self._come_back(wish, tries, world.a_while())

    def _come_back(self, wish, tries, seconds):
        if tries > 1 and self._world.chance(0.8):
            self._world.after(seconds, self._send_again, wish, tries - 1)
        else:
            self._world.reach("caller", "never comes back")

    async def _call(self, wish, key, is_heard):
        world = self._world
        world.tell("calls", wish.path, key, wish.fields)
        self._rules.note_call(wish)
        handled = await self._guard.handle("shop", post(wish.path, wish.fields, key))
        shown, error = shown_in(handled.reply)
        words = (handled.reply.status, handled.outcome, error.get("code"), shown and shown["id"])
        world.tell("is answered" if is_heard else "would be answered", *words)
        world.reach("guard", f"{wish.verb}: {handled.outcome}")
        self._rules.check_answer(wish, key, handled.reply)
        return handled.reply
