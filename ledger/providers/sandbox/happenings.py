"""What customers, banks and the dashboard do without us: on request, or when a card's appointment falls due."""

from contextlib import suppress
from typing import Literal

from ledger.providers.sandbox import intents, returns
from ledger.providers.sandbox.books import Books, Rejection
from ledger.providers.stripe.transport import Json

Happening = Literal[
    "pass_challenge",
    "fail_challenge",
    "finish_processing",
    "expire_hold",
    "refund_in_dashboard",
    "settle_refund",
    "fail_refund",
    "open_chargeback",
    "open_inquiry",
    "win_dispute",
    "lose_dispute",
]


def play(books: Books, happening: Happening, subject_id: str, amount: int | None = None) -> None:
    """The subject is an intent, a charge or a refund. A charge stands for its newest refund or dispute."""
    match happening:
        case "pass_challenge" | "fail_challenge":
            intents.finish_challenge(books, books.get("payment_intent", subject_id), happening == "pass_challenge")
        case "finish_processing":
            intents.finish_processing(books, books.get("payment_intent", subject_id))
        case "expire_hold":
            intents.expire_hold(books, books.get("payment_intent", subject_id))
        case "refund_in_dashboard":
            returns.refund(books, {"charge": _charge(books, subject_id)["id"]} | ({"amount": amount} if amount else {}))
        case "settle_refund":
            returns.settle_refund(books, _part(books, "refund", subject_id))
        case "fail_refund":
            returns.fail_refund(books, _part(books, "refund", subject_id))
        case "open_chargeback" | "open_inquiry":
            returns.open_dispute(books, _charge(books, subject_id), happening == "open_inquiry")
        case "win_dispute" | "lose_dispute":
            returns.close_dispute(books, _part(books, "dispute", subject_id), happening == "win_dispute")


def keep_appointments(books: Books) -> None:
    now = books.clock()
    for appointment in reversed([due for due in books.shelves.newest_first("appointment") if due["due"] <= now]):
        books.shelves.remove("appointment", appointment["id"])
        with suppress(Rejection):  # as when a hold was captured before it could expire
            play(books, appointment["happening"], appointment["subject"])


def _charge(books: Books, subject_id: str) -> Json:
    return returns.charge_for(books, {"payment_intent" if subject_id.startswith("pi_") else "charge": subject_id})


def _part(books: Books, kind: str, subject_id: str) -> Json:
    found = books.shelves.get(kind, subject_id) or next(
        books.shelves.newest_first(kind, _charge(books, subject_id)["id"]), None
    )
    if found is None:
        raise Rejection(400, None, f"This charge has no {kind}.")
    return found
