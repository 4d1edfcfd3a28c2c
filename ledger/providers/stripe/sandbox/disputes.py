"""Disputes, as Stripe keeps them."""

from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.sandbox.refunds import belonging_to, require_captured
from ledger.providers.stripe.transport import Json

_DISPUTE_FEE = 1500


def open_dispute(books: Books, charge: Json, inquiry: bool) -> Json:
    """An inquiry takes no money and leaves the charge refundable."""
    books.change(require_captured(charge), disputed=True)
    dispute = books.add(
        "dispute",
        "du",
        status="warning_needs_response",
        amount=charge["amount_captured"],
        reason="fraudulent",
        is_charge_refundable=True,
        balance_transactions=[],
        **belonging_to(charge),
    )
    dispute = dispute if inquiry else _charge_back(books, dispute)
    books.announce("charge.dispute.created", dispute)
    return dispute


def escalate_inquiry(books: Books, inquiry: Json) -> None:
    books.announce("charge.dispute.funds_withdrawn", _charge_back(books, inquiry))


def adjust_dispute(books: Books, dispute: Json, amount: int) -> None:
    """The bank takes a little more, as after a change in its exchange rate."""
    books.announce("charge.dispute.funds_withdrawn", move_disputed(books, dispute, -amount))


def close_dispute(books: Books, dispute: Json, won: bool, part_won: int = 0) -> Json:
    if dispute["status"] == "warning_needs_response":
        dispute = books.change(dispute, status="warning_closed")
    elif won:
        dispute = move_disputed(books, dispute, _withdrawn(dispute))
        dispute = books.change(dispute, status="won", is_charge_refundable=True)
    else:
        dispute = books.change(move_disputed(books, dispute, part_won) if part_won else dispute, status="lost")
    books.announce("charge.dispute.closed", dispute)
    return dispute


def _charge_back(books: Books, dispute: Json) -> Json:
    dispute = move_disputed(books, dispute, -dispute["amount"], _DISPUTE_FEE)
    return books.change(dispute, status="needs_response", is_charge_refundable=False)


def move_disputed(books: Books, dispute: Json, amount: int, fee: int = 0) -> Json:
    entry = books.move_money("adjustment", dispute, amount, fee, "dispute" if amount < 0 else "dispute_reversal")
    withdrawn = _withdrawn(dispute) - amount
    return books.change(dispute, withdrawn=withdrawn, balance_transactions=[*dispute["balance_transactions"], entry])


def _withdrawn(dispute: Json) -> int:
    return int(dispute.get("withdrawn") or dispute["amount"] * len(dispute["balance_transactions"]))
