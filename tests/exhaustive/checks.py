"""What must hold in every state, and what must hold once nothing more will happen."""

from ledger.providers.stripe.transport import Request
from tests.exhaustive.processes import AMOUNT, REFUND_AMOUNT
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


def check_books(books):
    charged, refunded = _moved(books)
    require(charged in ([], [AMOUNT]), "rule 1", "the order was charged", charged)
    require(refunded in ([], [REFUND_AMOUNT]), "rule 5", "the order was refunded", refunded)


def check_end(database, books):
    charges = database.charges()
    if any(map(audit.waits_for_a_person, charges)):
        require(database.store.work or all(map(audit.is_settled, charges)), "progress", "nothing watches the review")
    else:
        require(all(map(audit.is_settled, charges)), "progress", "the payment is stuck")
        require(not database.store.work, "progress", "work is left:", database.store.work)
        require(_moved(books) == ([AMOUNT], [REFUND_AMOUNT]), "progress", "the provider moved", _moved(books))
    audit.check_payments_are_booked(database, books)
    for charge in charges:
        if charge.phase == "succeeded":
            difference = audit.difference_in_returns(charge, books)
            require(not difference, "rule 9", charge.id, difference)
    audit.check_balances(database, books)


def _moved(books):
    charged = [charge["amount_captured"] for charge in books.all("charge") if charge["captured"]]
    return charged, [refund["amount"] for refund in books.all("refund")]
