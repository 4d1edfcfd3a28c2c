"""The real workers and commands, suspended before each statement and call.

A coroutine cannot be copied, but it is determined by what it has been told, and on which day. So a suspended process
is a list of answers, and it is given another answer by running its code again from the beginning.
"""

import types
from copy import copy
from dataclasses import replace
from datetime import timedelta
from itertools import count
from random import Random
from typing import NamedTuple

from ledger.controls.rules import Controls
from ledger.guard.guard import Guard
from ledger.guard.params import GuardRules
from ledger.guard.run import GuardContext
from ledger.payments.commands import Payments
from ledger.payments.repository import PaymentRepository
from ledger.payments.requests import NewCharge, NewRefund
from ledger.processor import advance
from ledger.processor.run import ProcessorContext
from ledger.providers.interface import Withheld
from ledger.providers.stripe.adapter import Stripe
from ledger.providers.stripe.units import why_inexpressible
from ledger.refund_limits.streams import RefundLimits
from ledger.service.runner import Caller
from ledger.store.records import Lease
from tests.exhaustive.frames import Reader
from tests.exhaustive.snapshots import REFERENCE, STREAM, Statement, datetime_on
from tests.simulation.forwarding import Forwarder, is_no, post, shown_in

LEDGER_ID = "ldg_searched"
AMOUNT, REFUND_AMOUNT = 12_000, 3_000
_TIMEOUT_SECONDS = 30
# Time stands still, and a worker leaves a payment alone for the first second after a caller has touched it.
_GUARDS_LAG = timedelta(seconds=2)

_numbers = count(1)


class Command(NamedTuple):
    """The shop's request for the charge or, given the charge's id, for its refund."""

    key: str
    charge_id: str | None = None


class Call(NamedTuple):
    """A caller's request to the guard. If it moves money, its `mark` shows in the provider's books."""

    who: int
    key: str
    path: str
    fields: tuple
    amount: int
    mark: str | None = None
    is_repeat: bool = False


class Told(NamedTuple):
    """The guard's answer, as its process's last call."""

    status: int
    is_no: bool
    shown: dict | None
    method = "answer"


def next_command(database):
    """The shop asks for each thing once, and again under a new key when it is told that it failed."""
    key = f"key-{len(database.store.answers) + 1}"
    if all(charge.status in ("failed", "canceled") for charge in database.charges()):
        return Command(key)
    for charge in database.charges():
        if charge.status == "succeeded" and all(charge.refund_status(r) == "failed" for r in charge.refunds):
            return Command(key, charge.id)
    return None


@types.coroutine
def _ask(call):
    return (yield call)


async def _nothing(*_):
    return None


class _Outside:
    """The store and the transport: each use suspends the process."""

    holds = types.SimpleNamespace(read=_nothing)

    def __getattr__(self, method):
        return lambda *arguments: _ask(Statement(method, arguments))

    async def send(self, request, timeout_seconds, permit=None):
        if permit and not await permit():
            return Withheld()
        return await _ask(request)


class _Repository(PaymentRepository):
    async def load(self, stream):
        return await _ask(Statement("load", (stream,)))


async def _no_controls():
    return Controls()


class Product:
    """The code under test, with a clock that notes when it is read."""

    def __init__(self, merge):
        self.day, self.clock_was_read = 0, False
        self._rng = Random(0)  # only for delays, which the search ignores
        log = _Repository(_Outside(), LEDGER_ID, self._now)
        self._context = ProcessorContext(log, Stripe(_Outside(), LEDGER_ID), _no_controls, _TIMEOUT_SECONDS)
        self._payments = Payments(
            log, _no_controls, why_inexpressible, None, RefundLimits(log.store, _nothing, _no_controls)
        )
        lagging = replace(self._context, log=_Repository(_Outside(), LEDGER_ID, lambda: self._now() - _GUARDS_LAG))
        enforcing = GuardRules("enforce", secret=b"searched")
        self._guard = Guard(GuardContext(lagging, Forwarder(_Outside().send), enforcing, _nothing, None))
        self._reader = Reader([self._context, lagging, self._guard.context, enforcing]) if merge else None
        self._suspended = {}

    def first_like(self, process, coroutine):
        """The first process that held the same. Most appends lose their race at once, so they are not compared."""
        if self._reader is None or process.call.method == "append":
            return process
        return self._suspended.setdefault((process.command, self._reader.contents(coroutine)), process)

    def run(self, command):
        """The shop's command, a call to the guard or, given None, a worker's run."""
        if isinstance(command, Call):
            return self._answer(command)
        if command is None:
            return advance.advance(self._context, Lease(STREAM, 0), self._rng)
        caller = Caller("shop", command.key, command.key.encode())
        if command.charge_id:
            return self._payments.refund(caller, command.charge_id, NewRefund(amount=REFUND_AMOUNT))
        order = NewCharge(
            reference=REFERENCE,
            amount=AMOUNT,
            currency="USD",
            customer="c-1",
            provider_customer="cus_1",
            payment_method="pm_card_visa",
        )
        return self._payments.charge(caller, order)

    async def _answer(self, call):
        reply = (await self._guard.handle("shop", post(call.path, call.fields, call.key))).reply
        await _ask(Told(reply.status, is_no(reply), shown_in(reply)[0]))

    def _now(self):
        self.clock_was_read = True
        return datetime_on(self.day)


class Answer:
    """A result, or an exception to raise. It compares by identity, which is quick."""

    def __init__(self, value):
        self.value = value


class Process:
    """Waits on `call`. With none it has yet to begin or has ended, perhaps in an `error`."""

    __slots__ = ("_coroutine", "_next", "_product", "call", "command", "error", "heard", "number")

    def __init__(self, product, command=None, heard=()):
        self._product, self.command, self.heard = product, command, heard
        self.number = next(_numbers)
        self.call = self.error = self._coroutine = None
        self._next = {}

    def told(self, answer, day):
        """This process once it has run on to its next call. The day sets it apart only if it read the clock."""
        if known := self._next.get(answer) or self._next.get((answer, day)):
            return known
        after = Process(self._product, self.command, (*self.heard, (answer, day)))
        coroutine, self._coroutine = self._coroutine or self._run_again(), None
        self._product.clock_was_read = False
        try:
            after.call, after._coroutine = self._resume(coroutine, answer, day), coroutine
            after = self._product.first_like(after, coroutine)
        except StopIteration:
            pass
        except Exception as error:
            after.error = error
        self._next[(answer, day) if self._product.clock_was_read else answer] = after
        return after

    def _run_again(self):
        coroutine, call = self._product.run(self.command), None
        for answer, day in self.heard:
            call = self._resume(coroutine, answer, day)
        assert type(call) is type(self.call), "the process is not determined by its answers"
        return coroutine

    def _resume(self, coroutine, answer, day):
        self._product.day = day
        value = answer and answer.value
        return coroutine.throw(copy(value)) if isinstance(value, Exception) else coroutine.send(value)


class Listening:
    """A process whose call has been served, and whose `answer` is on its way back."""

    __slots__ = ("answer", "number", "process")

    def __init__(self, process, answer):
        self.process, self.answer, self.number = process, answer, next(_numbers)
