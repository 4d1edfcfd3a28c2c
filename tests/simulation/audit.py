"""Once faults have stopped: everything settles, and the log and the provider's books say the same."""

from collections import Counter

from ledger.books.postings import PROVIDER_ACCOUNT, postings_of
from tests.simulation.provider import paid_id, tag
from tests.simulation.rules import at_stripe, require


def waits_for_a_person(charge):
    return any(review.is_open for review in charge.reviews)


def is_settled(charge):
    """A buyer who has the guard's unpaid intent may pay it at any time, or never."""
    is_left = charge.guard and charge.watch_ended and charge.phase in ("started", "declined", "requires_action")
    return (is_left or not charge.is_open) and not any(refund.is_open for refund in charge.refunds)


def check_payments_are_booked(database, books):
    """Polling alone must achieve this: it needs no webhook."""
    booked = {paid_id(books, charge) for charge in database.charges() if charge.phase == "succeeded"}
    left = {charge.provider_payment_id for charge in database.charges() if charge.guard and charge.is_open}
    for intent in books.all("payment_intent"):
        if tag(intent, "charge") and not (intent["status"] == "requires_action" and intent["id"] in left):
            alive = intent["status"] in ("requires_capture", "processing", "requires_action")
            require(not alive, "progress", "nothing looks after", intent)
            require(
                intent["status"] != "succeeded" or intent["latest_charge"] in booked, "rule 9", intent, "is not booked"
            )


def check_payments_are_booked_once(database):
    booked = Counter(charge.provider_charge_id for charge in database.charges() if charge.phase == "succeeded")
    require(None not in booked and set(booked.values()) <= {1}, "rule 9", "payments are booked so often:", booked)


def difference_in_returns(charge, books):
    made = books.all("refund", charge.provider_charge_id)
    ours = (
        {refund.provider_refund_id: refund.phase for refund in charge.refunds if refund.provider_refund_id},
        at_stripe(charge.amount_refunded, charge.currency),
        {dispute.id: dispute.status for dispute in charge.disputes},
    )
    theirs = (
        {refund["id"]: refund["status"] for refund in made},
        sum(refund["amount"] for refund in made if refund["status"] == "succeeded"),
        {dispute["id"]: dispute["status"] for dispute in books.all("dispute", charge.provider_charge_id)},
    )
    return None if ours == theirs else f"has the refunds, total and disputes {ours}, and the provider {theirs}"


def check_balances(database, books):
    """The postings of the whole log come to what the provider moved for those charges, before fees."""
    ours, theirs = Counter(), Counter()
    for change in database.changes:
        for posting in postings_of(change.event, change.before, change.after) if change.after else ():
            sign = (posting.debit == PROVIDER_ACCOUNT) - (posting.credit == PROVIDER_ACCOUNT)
            ours[posting.currency.lower()] += sign * at_stripe(posting.amount, posting.currency)
    known = {charge.provider_charge_id for charge in database.charges()}
    sources = known | {part["id"] for part in books.all("refund") + books.all("dispute") if part["charge"] in known}
    for entry in books.all("balance_transaction"):
        if entry["source"] in sources:
            theirs[entry["currency"]] += entry["amount"]
    require(ours == theirs, "rule 8", "the postings come to", ours, "and the provider's books to", theirs)
