"""What must hold in every state, and what must hold once nothing more will happen."""

from ledger.providers.stripe.transport import Request
from tests.exhaustive.processes import AMOUNT, REFUND_AMOUNT
from tests.exhaustive.snapshots import BROWSERS_CARD
from tests.simulation import audit
from tests.simulation.rules import require
from tests.simulation.world import Violation

# Far beyond any history that makes progress. They also keep the search finite.
_MOST_EVENTS = 60
_MOST_STEPS = 100


def bounded_steps():
    yield from range(_MOST_STEPS)
    raise Violation("rule 14: a process does not end")


def check_process(process, database):
    require(not process.error, "error", repr(process.error))
    require(len(process.heard) <= _MOST_STEPS, "rule 14", "a process does not end")
    require(len(database.changes) + len(database.store.answers) <= _MOST_EVENTS, "rule 14", "the log grows for ever")
    if (
        isinstance(call := process.call, Request)
        and call.method == "POST"
        and call.path.endswith(("confirm", "refunds"))
    ):
        require(call.key in database.provider_keys, "rule 3", "no committed event holds the key", call.key)


def check_books(books, amounts):
    charged, refunded = _moved(books)
    require(len(charged) < 2 and set(charged) <= set(amounts), "rule 1", "the order was charged", charged)
    require(refunded in ([], [REFUND_AMOUNT]), "rule 5", "the order was refunded", refunded)


def check_end(database, books):
    charges = database.charges()
    if any(map(audit.waits_for_a_person, charges)):
        require(database.store.work or all(map(audit.is_settled, charges)), "progress", "nothing watches the review")
    else:
        require(all(map(audit.is_settled, charges)), "progress", "the payment is stuck")
        require(not database.store.work, "progress", "work is left:", database.store.work)
        require(_moved(books) == ([AMOUNT], [REFUND_AMOUNT]), "progress", "the provider moved", _moved(books))
    _check_log(database, books)


def check_answer(call, told, books):
    """Every card here is good."""
    require(told.status != 402, "rule 4", "a card error was made up")
    if shown := told.shown:
        buyer, amount = shown.get("customer"), shown.get("amount") or shown["amount_total"]
        require(buyer == dict(call.fields).get("customer"), "privacy", "caller", call.who, "was handed", shown["id"])
        require(amount == call.amount, "rule 12", "caller", call.who, "was handed one for", amount)
        if call.mark and shown["status"] == "succeeded":
            require(call.mark in _marks_moved(books), "rule 12", "caller", call.who, "is told of what did not happen")


def check_guards_end(database, books, hopes):
    """Nobody need have paid, but what is open is watched."""
    require(database.store.work or all(map(audit.is_settled, database.charges())), "progress", "nothing watches it")
    for mark in _marks_moved(books) - {BROWSERS_CARD}:
        require(mark in hopes, "rule 4", mark, "moved money, and every call for it was told no")
    _check_log(database, books)


def _marks_moved(books):
    cards = {charge["payment_method"] for charge in books.all("charge")}
    return cards | {refund["metadata"]["wish"] for refund in books.all("refund")}


def _check_log(database, books):
    audit.check_payments_are_booked(database, books)
    for charge in database.charges():
        if charge.phase == "succeeded":
            difference = audit.difference_in_returns(charge, books)
            require(not difference, "rule 9", charge.id, difference)
    audit.check_balances(database, books)


def _moved(books):
    charged = [charge["amount_captured"] for charge in books.all("charge") if charge["captured"]]
    return charged, [refund["amount"] for refund in books.all("refund")]
