"""The small bound, and evidence that the search's short cuts lose nothing."""

import pytest

from ledger.providers.stripe.transport import Request
from tests.exhaustive.frames import Reader
from tests.exhaustive.model import Model
from tests.exhaustive.processes import REFUND_AMOUNT, Process, _ask
from tests.exhaustive.scenes import refund_requested
from tests.exhaustive.search import search


def test_with_no_fault_every_order_of_steps_ends_in_one_charge_and_one_refund():
    ends = search(Model(), faults=0).ends

    assert {tuple(charge.amount_refunded for charge in state[0].charges()) for state in ends} == {(REFUND_AMOUNT,)}


def test_no_order_of_steps_with_one_fault_breaks_a_rule():
    result = search(Model(apart=True), faults=1)

    charges = [state[0].charges() for state in result.ends]
    # The faults bite: some histories need a second charge, a second refund or a person.
    assert {tuple(charge.status for charge in each) for each in charges} >= {("succeeded",), ("failed", "succeeded")}
    refunds = {tuple(map(each[-1].refund_status, each[-1].refunds)) for each in charges}
    assert refunds >= {("succeeded",), ("failed", "succeeded"), ("needs_review",)}


def begins_a_visit(step):
    return step.process and not step.process.command and len(step.process.heard) == 1


class LastVisits(Model):
    """No new run begins, so the paths are few enough to walk one by one. It notes where they end."""

    def __init__(self, merge):
        super().__init__(merge)
        self.ends = set()

    def steps(self, state):
        return [(step, after) for step, after in super().steps(state) if not begins_a_visit(step)]

    def is_end(self, state):
        if not self.steps(state):
            store, provider = state[0].store, state[1].provider
            books = [provider.books.all(kind) for kind in ("charge", "refund", "balance_transaction", "key")]
            self.ends.add(repr((state[0].payment, store.work, store.answers, books, provider.day)))
        return False

    def two_workers_at(self, *methods):
        """Each has begun to refund, and is about to make such a call. The first has gone before the second."""
        database, outside, *_ = refund_requested(super())
        workers = []
        for method in methods:
            worker = None
            while not (isinstance(worker, Process) and worker.call.method == method):
                ((_, worker, database, outside),) = self._steps_of(worker, database, outside)
            workers.append(worker)
        return database, outside, None, *workers


def walk_every_path(model, state, faults):
    """With no memory of states, and no step taken early. Returns how many it passed through."""
    model.is_end(state)
    passed = 1 + sum(walk_every_path(model, after, faults) for _, after in model.steps(state))
    if faults:
        passed += sum(walk_every_path(model, after, faults - 1) for _, after in model.faults(state))
    return passed


@pytest.mark.parametrize(("calls", "faults"), [(("POST", "GET"), 0), (("POST", "POST"), 1)])
def test_skipping_states_loses_no_end_state(calls, faults):
    plain, skipping = LastVisits(merge=False), LastVisits(merge=True)

    passed = walk_every_path(plain, plain.two_workers_at(*calls), faults)
    visited = sum(search(skipping, faults, skipping.two_workers_at(*calls)).states)

    assert skipping.ends == plain.ends
    assert len(plain.ends) > faults
    assert visited < passed / 5


async def _holds(argument, items, in_a_closure):
    async def inner():
        for _ in iter(items.pop()):  # from here on, only the operand stack has them
            await _ask(Request("GET", "/", {}))
        return in_a_closure

    await inner()


def test_suspended_code_is_told_apart_by_whatever_it_holds():
    reader = Reader([])

    def contents(argument=1, items=(1, 2, 3), in_a_closure="a", turns=1):
        coroutine = _holds(argument, [items], {"key": [in_a_closure]})
        for _ in range(turns):
            coroutine.send(None)
        return reader.contents(coroutine)

    assert contents() == contents()
    others = [contents(argument=2), contents(items=(1, 2, 4)), contents(in_a_closure="b")]
    others += [contents(items=(1, 1, 1)), contents(items=(1, 1, 1), turns=2)]
    others += [contents(argument=object()), contents(argument=object())]
    assert len({contents(), *others}) == 1 + len(others)
