"""The same search for the guard: two callers, the browsers of their buyers, and one worker.

The shop's place in a state is taken by `Callers`. A caller may begin at any moment or never, and so may its repeat.
"""

from functools import cache
from typing import NamedTuple

from ledger.providers.stripe.sandbox.books import SandboxError
from tests.exhaustive import checks
from tests.exhaustive.model import Model, Step
from tests.exhaustive.processes import AMOUNT, REFUND_AMOUNT, Call, Listening, Process, Told

_ORDER = {"customer": "cus_1", "metadata[order_id]": "order-1"}


def _intent(who, amount=AMOUNT, **more):
    fields = _ORDER | {"amount": amount, "currency": "usd"} | more
    return Call(who, f"key-{who}", "/v1/payment_intents", tuple(fields.items()), amount, more.get("payment_method"))


def _payment(who, card="pm_card_visa_1", **more):
    return _intent(who, confirm="true", payment_method=card, **more)


def _page(who, amount):
    item = {"[quantity]": 1, "[price_data][currency]": "usd", "[price_data][unit_amount]": amount}
    item |= {"[price_data][product_data][name]": "Boots"}
    fields = _ORDER | {"mode": "payment", "success_url": "https://shop.example/thanks"}
    fields |= {f"line_items[0]{name}": value for name, value in item.items()}
    return Call(who, f"key-{who}", "/v1/checkout/sessions", tuple(fields.items()), amount)


def _refund(who, payment_id):
    fields = {"payment_intent": payment_id, "amount": REFUND_AMOUNT, "metadata[wish]": "return"}
    return Call(who, f"key-{who}", "/v1/refunds", tuple(fields.items()), REFUND_AMOUNT, "return")


CASES = {
    "twins": (_payment(1), _payment(2)),
    "strangers": (_payment(1), _payment(2, "pm_card_visa_2", customer="cus_2")),
    "tabs": (_intent(1), _intent(2, 2 * AMOUNT)),
    "pages": (_page(1, AMOUNT), _page(2, 2 * AMOUNT)),
    "refunds": (_payment(1), None),  # and then both ask for the refund
}


class Callers(NamedTuple):
    """Each is a `Call` that it may yet make, a process that serves it, or None once it has finished."""

    first: object
    second: object
    tabs: frozenset = frozenset()  # the unpaid objects that were handed out
    hopes: frozenset = frozenset()  # the marks of calls that were not told no


class GuardModel(Model):
    """With `apart` on, the worker runs only between calls. With `repeats` off, no caller comes back."""

    amounts = (AMOUNT, 2 * AMOUNT)

    def __init__(self, case, repeats=True, **options):
        super().__init__(**options)
        self._case, self._repeats = case, repeats
        self._paid_in_browser, self._check_answer = cache(self._paid_in_browser), cache(self._check_answer)

    def start(self):
        database, outside, *_ = super().start()
        state = database, outside, Callers(*CASES[self._case]), None, None
        if self._case != "refunds":
            return state
        while state[2].first or state[0].store.work or state[4]:
            _, state = self.steps(state)[0]
        database, outside, callers, *_ = state
        payment_id = database.charges()[0].provider_payment_id
        callers = callers._replace(first=_refund(3, payment_id), second=_refund(4, payment_id))
        return database, outside, callers, None, None

    def steps(self, state):
        database, outside, callers, _, worker = state
        steps = [(step, (database, after, callers, None, worker)) for step, after in self._landings(outside, False)]
        for place, caller in enumerate(callers[:2]):
            if _is_served(caller):
                steps += self._moves(state, place, self._steps_of(caller, database, outside))
            elif caller and not (self._apart and worker):
                for call in (caller, caller._replace(key=f"{caller.key}-again"))[: 1 + caller.is_repeat]:
                    asking = _with(callers, place, self._begin(call, outside))
                    steps.append((Step("a caller asks", result=call), (database, outside, asking, None, worker)))
        for tab in sorted(callers.tabs):
            if after := self._paid_in_browser(outside, tab):
                steps.append((Step("a browser pays", result=tab), (database, after, callers, None, worker)))
        if worker or (database.store.work and not (self._apart and any(map(_is_served, callers[:2])))):
            for step, moved, db, out in self._steps_of(worker, database, outside):
                steps.append((step, (db, out, callers, None, moved)))
        return steps

    def faults(self, state):
        database, outside, callers, _, worker = state
        for step, after in self._landings(outside, True):
            yield step, (database, after, callers, None, worker)
        for place, caller in enumerate(callers[:2]):
            if _is_served(caller):
                yield from self._moves(state, place, self._faults_of(caller, database, outside))
        for step, moved, db, out in self._faults_of(worker, database, outside) if worker else ():
            yield step, (db, out, callers, None, moved)
        step, tomorrow = self._a_day_passes(outside, callers[:2])
        yield step, (database, tomorrow, callers, None, worker)

    def hurried(self, state):
        for _ in checks.bounded_steps():
            if not (foregone := self.foregone_step(state)):
                break
            _, state = foregone
        return state

    def foregone_step(self, state):
        database, outside, callers, _, worker = state
        for place, caller in enumerate(callers[:2]):
            if _is_served(caller) and self._is_foregone(caller, database, outside):
                return self._moves(state, place, self._steps_of(caller, database, outside))[0]
        if self._is_foregone(worker, database, outside):
            ((step, moved, _, _),) = self._steps_of(worker, database, outside)
            return step, (database, outside, callers, None, moved)
        return None

    def is_end(self, state):
        """Whoever has yet to call may never do so."""
        database, outside, callers, _, worker = state
        return not (worker or any(map(_is_served, callers[:2]))) and self._is_at_rest(database, outside)

    def check_end(self, state):
        checks.check_guards_end(state[0], state[1].provider.books, state[2].hopes)

    def _moves(self, state, place, moves):
        _, _, callers, _, worker = state
        return [(step, (db, out, self._moved(callers, place, to, out), None, worker)) for step, to, db, out in moves]

    def _moved(self, callers, place, moved, outside):
        """A call ends with its answer, or with None if its process has died."""
        if moved and not (isinstance(moved, Process) and isinstance(moved.call, Told)):
            return _with(callers, place, moved)
        before = callers[place]
        call, told = (before.process if isinstance(before, Listening) else before).command, moved and moved.call
        if told:
            self._check_answer(moved, outside)
        if told and told.shown and told.shown["status"] in ("requires_payment_method", "open"):
            callers = callers._replace(tabs=callers.tabs | {told.shown["id"]})
        if call.mark and not (told and told.is_no):
            callers = callers._replace(hopes=callers.hopes | {call.mark})
        comes_back = self._repeats and not call.is_repeat and (not told or told.status >= 429)
        return _with(callers, place, call._replace(is_repeat=True) if comes_back else None)

    def _check_answer(self, process, outside):
        checks.check_answer(process.command, process.call, outside.provider.books)

    def _restart(self, process, outside):
        return None

    def _paid_in_browser(self, outside, object_id):
        try:
            return self._outside(outside.provider.paid_in_browser(object_id))
        except SandboxError:
            return None


def _is_served(caller):
    return isinstance(caller, Process | Listening)


def _with(callers, place, caller):
    return Callers(*callers[:place], caller, *callers[place + 1 :])
