"""A state of the whole system, and every step and fault that can come next.

Equal snapshots and answers are one object, so no step is worked out twice, and a state is five references:
(database, outside, shop, worker, other worker). None is an idle process. The workers are alike, so they are sorted.
"""

from functools import cache
from typing import NamedTuple

from ledger.domain.refusals import Refusal
from ledger.providers.interface import Unknown
from ledger.providers.stripe.transport import Reply, Request
from ledger.store.database import DatabaseUnavailable
from tests.exhaustive import checks
from tests.exhaustive.processes import AMOUNT, Answer, Listening, Process, Product, next_command
from tests.exhaustive.snapshots import Database, ObjectStore, Provider, Statement, Straggler

_NO_ANSWER = Unknown("timeout")
_TURNED_AWAY = {
    "a 429": Reply(429, {"error": {"type": "invalid_request_error", "code": "rate_limit"}}),
    "a 400 that the key does not store": Reply(400, {"error": {"type": "invalid_request_error", "message": "No."}}),
}


class Outside:
    """One for each distinct `Provider`. It compares by identity."""

    def __init__(self, provider):
        self.provider, self.day = provider, provider.day


class Step(NamedTuple):
    """What happened, to which call and with what result. It is put into words only after a failure."""

    what: str
    process: Process | None = None
    result: object = None


class Model:
    """With `merge` off, equal things are not made one. With `gap` on, rule 5's gap is explored too.

    With `apart` on, the shop first asks for the refund at a moment when no run is under way.
    """

    amounts = (AMOUNT,)

    def __init__(self, merge=True, gap=False, apart=False):
        self._merge, self._gap, self._apart = merge, gap, apart
        self._known = {}
        self._product = Product(merge)
        self.gaps_met = 0
        self._no_answer, self._database_down = Answer(_NO_ANSWER), Answer(DatabaseUnavailable("on purpose"))
        self._turned_away = {what: Answer(reply) for what, reply in _TURNED_AWAY.items()}
        remembered = (self._new, self._execute, self._serve, self._listening, self._next_day, self._next_command)
        for method in (*remembered, self._steps_of, self._landings, self._hurry, self._statement, self._is_at_rest):
            setattr(self, method.__name__, cache(method))

    def start(self):
        return self._database(Database()), self._outside(Provider(ObjectStore())), None, None, None

    def steps(self, state):
        """Each (step, next state) with no fault."""
        database, outside, shop, worker, other = state
        steps = [(step, (database, after, shop, worker, other)) for step, after in self._landings(outside, False)]
        if shop:
            for step, moved, db, out in self._steps_of(shop, database, outside):
                steps.append((step, (db, out, moved, worker, other)))
        elif (command := self._next_command(database)) and not self._holds_back(command, state):
            asking = self._begin(command, outside)
            steps.append((Step("the shop asks", result=command), (database, outside, asking, worker, other)))
        for mover, waiter in ((worker, other), (other, worker)):
            for step, moved, db, out in self._steps_of(mover, database, outside):
                steps.append((step, (db, out, shop, *_in_order(moved, waiter))))
        return steps

    def faults(self, state):
        database, outside, shop, worker, other = state
        for step, after in self._landings(outside, True):
            yield step, (database, after, shop, worker, other)
        if shop:
            for step, moved, db, out in self._faults_of(shop, database, outside):
                yield step, (db, out, moved, worker, other)
        for mover, waiter in ((worker, other), (other, worker)):
            if mover:
                for step, moved, db, out in self._faults_of(mover, database, outside):
                    yield step, (db, out, shop, *_in_order(moved, waiter))
        step, tomorrow = self._a_day_passes(outside, (worker, other))
        yield step, (database, tomorrow, shop, worker, other)

    def _a_day_passes(self, outside, senders):
        calls = [process.call for process in senders if isinstance(process, Process)]
        return Step("a day passes, and the provider forgets its keys"), self._next_day(outside, _refund_keys(calls))

    def hurried(self, state):
        """The state after each worker's foregone steps. Only for use once no fault is left to come before them."""
        database, outside, shop, worker, other = state
        worker = worker and self._hurry(worker, database, outside)
        other = other and self._hurry(other, database, outside)
        return database, outside, shop, *_in_order(worker, other)

    def foregone_step(self, state):
        """The first (step, next state) that `hurried` takes."""
        database, outside, shop, *workers = state
        mover, waiter = workers if self._is_foregone(workers[0], database, outside) else workers[::-1]
        ((step, moved, _, _),) = self._steps_of(mover, database, outside)
        return step, (database, outside, shop, *_in_order(moved, waiter))

    def _is_foregone(self, process, database, outside):
        """Whether its next step changes nothing shared and ends the same whenever it comes, so that order is moot."""
        if isinstance(process, Listening):
            return True
        match process and process.call:
            case Statement("append", (append,)):
                return append.writes[0].expected_version < database.payment.version
            case Statement("release", (release,)):
                return release.version < database.payment.version
            case Request(method="POST"):
                served = self._serve(outside, self._statement(process), None)
                return any(answer.value.replayed for _, answer, _ in served)
        return False

    def _hurry(self, process, database, outside):
        for _ in checks.bounded_steps():
            if not self._is_foregone(process, database, outside):
                break
            ((_, process, _, _),) = self._steps_of(process, database, outside)
        return process

    def is_end(self, state):
        """Whether nothing is under way, the shop wants nothing, and there is no work or a run achieves nothing."""
        database, outside, shop, worker, other = state
        return not (shop or worker or other or self._next_command(database)) and self._is_at_rest(database, outside)

    def check_end(self, state):
        checks.check_end(state[0], state[1].provider.books)

    def _is_at_rest(self, database, outside):
        if outside.provider.stragglers:
            return False
        if not database.store.work:
            return True
        process, db, books = None, database, outside.provider.contents()
        for _ in checks.bounded_steps():
            ((_, process, db, outside),) = self._steps_of(process, db, outside)
            if db.payment != database.payment or outside.provider.contents() != books:
                return False
            if process is None:
                break
        return True

    def _holds_back(self, command, state):
        database, _, _, *workers = state
        return self._apart and command.charge_id and any(workers) and not database.charges()[-1].refunds

    def _steps_of(self, process, database, outside):
        """Each (step, process, database, outside) after the process's next step. An idle worker begins a run."""
        process = process or self._begin(None, outside)
        if isinstance(process, Listening):
            return [(Step("the answer arrives", process.process), self._deliver(process, outside), database, outside)]
        checks.check_process(process, database)
        if isinstance(process.call, Statement):
            after, answer = self._execute(database, self._statement(process), outside.day)
            return [(Step("", process, answer.value), self._tell(process, answer, outside), after, outside)]
        return [
            (Step("", process, answer.value), self._listening(process, answer), database, after)
            for after, answer, _ in self._serve(outside, self._statement(process), None)
        ]

    def _faults_of(self, process, database, outside):
        if isinstance(process, Listening):
            process = process.process
            return [
                (Step("the process crashes", process), None, database, outside),
                (Step("the answer is lost", process), self._tell(process, self._no_answer, outside), database, outside),
            ]
        faults = [(Step("the process crashes", process), self._restart(process, outside), database, outside)]
        if isinstance(process.call, Statement):
            failed = self._tell(process, self._database_down, outside)
            after, _ = self._execute(database, self._statement(process), outside.day)
            faults.append((Step("the database fails first", process), failed, database, outside))
            faults.append((Step("the database fails after the commit", process), failed, after, outside))
        else:
            faults += ((step, moved, database, after) for step, moved, after in self._network_faults(process, outside))
        return faults

    def _network_faults(self, process, outside):
        request, unanswered = process.call, self._tell(process, self._no_answer, outside)
        yield Step("the request is lost", process), unanswered, outside
        for what, answer in self._turned_away.items():
            yield Step(what, process), self._listening(process, answer), outside
        if request.method == "POST":
            late = self._outside(outside.provider.expecting(Straggler(request)))
            yield Step("it times out, and is still on its way", process), unanswered, late
            yield Step("the process crashes, and it is still on its way", process), None, late
            for what, after, answer in self._stored_errors(outside, self._statement(process)):
                yield Step(what, process), self._listening(process, answer), after

    def _stored_errors(self, outside, call):
        """None of these can befall a request whose key already has an answer."""
        for after, answer, struck in self._serve(outside, call, "error_after"):
            if struck:
                yield "a stored 500, with the work done", after, answer
        for after, answer, struck in self._serve(outside, call, "error_before"):
            if struck:
                yield "a stored 500, with the work never done", after, answer
                deferred = after.provider.expecting(Straggler(call.value, admitted=True))
                yield "a stored 500, with the work still to be done", self._outside(deferred), answer

    def _landings(self, outside, faulty):
        """Each (step, outside) after a straggler takes effect."""
        checks.check_books(outside.provider.books, self.amounts)
        landings = []
        for index, (request, admitted) in enumerate(outside.provider.stragglers):
            rest, call = self._outside(outside.provider.without(index)), self._value(request)
            if faulty:
                errors = () if admitted else self._stored_errors(rest, call)
                landings += (
                    (Step(f"lands late, and meets {what}", result=request), after) for what, after, _ in errors
                )
            else:
                what = "the work behind the 500 is done" if admitted else "lands late"
                served = self._serve(rest, call, None, admitted)
                landings += ((Step(what, result=request), after) for after, _, _ in served)
        return landings

    def _serve(self, outside, call, mishap, past_its_key=False):
        """One (outside, answer, whether the mishap struck), or none if this is rule 5's gap."""
        request = call.value
        after, served = outside.provider.serve(request._replace(key=None) if past_its_key else request, mishap)
        if request.key in after.overdue and not self._gap:
            tags = [refund["metadata"] for refund in after.books.all("refund")]
            if tags.count(request.params["metadata"]) > 1:
                self.gaps_met += 1
                return []
        return [(self._outside(after), self._value(served.reply), served.mishap is not None)]

    def _next_day(self, outside, keys_under_way):
        provider = outside.provider
        keys_under_way |= _refund_keys(straggler.request for straggler in provider.stragglers)
        return self._outside(provider._replace(day=provider.day + 1, overdue=provider.overdue | keys_under_way))

    def _execute(self, database, call, day):
        after, result = database.execute(call.value, day)
        return after if after is database else self._database(after), self._value(result)

    def _new(self, command):
        return Process(self._product, command)

    def _begin(self, command, outside):
        return self._new(command).told(None, outside.day)

    def _restart(self, process, outside):
        """The shop sends an unanswered command again under its key. A worker is simply gone."""
        return process.command and self._begin(process.command, outside)

    def _tell(self, process, answer, outside):
        after = process.told(answer, outside.day)
        if answer is self._database_down and isinstance(after.error, Refusal):
            return self._restart(process, outside)
        return after if after.call or after.error else None

    def _deliver(self, listening, outside):
        return self._tell(listening.process, listening.answer, outside)

    def _listening(self, process, answer):
        return Listening(process, answer)

    def _next_command(self, database):
        return next_command(database)

    def _statement(self, process):
        return self._value(process.call)

    def _value(self, value):
        return self._one(repr(value), Answer(value))

    def _database(self, database):
        return self._one(database.contents(), database)

    def _outside(self, provider):
        return self._one(provider.contents(), Outside(provider))

    def _one(self, contents, fresh):
        return self._known.setdefault(contents, fresh) if self._merge else fresh


def _in_order(worker, other):
    return (worker, other) if not worker or (other and worker.number < other.number) else (other, worker)


def _refund_keys(calls):
    return frozenset(
        call.key for call in calls if isinstance(call, Request) and call.path == "/v1/refunds" and call.key
    )
