"""Refunds, disputes and payouts, as Stripe keeps them."""

from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import LATER_SECONDS, behaviour
from ledger.providers.stripe.transport import Json

_DISPUTE_FEE = 1500


def charge_for(books: Books, params: Json) -> Json:
    charge_id = params.get("charge") or books.get("payment_intent", params["payment_intent"])["latest_charge"]
    if not charge_id:
        raise SandboxError(400, "charge_not_refundable", "This payment has no charge.")
    return books.get("charge", charge_id)


def refund(books: Books, params: Json) -> Json:
    charge = _captured(charge_for(books, params))
    if any(not dispute["is_charge_refundable"] for dispute in books.objects.newest_first("dispute", charge["id"])):
        raise SandboxError(400, "charge_disputed", "This charge has been charged back.")
    left = _left(charge)
    amount = int(params.get("amount", left))
    if not 0 < amount <= left:
        raise SandboxError(400, "amount_too_large" if left else "charge_already_refunded", f"{left} is left to refund.")
    made = books.add(
        "refund",
        "re",
        status="pending",
        amount=amount,
        reason=params.get("reason"),
        metadata=params.get("metadata", {}),
        **belonging_to(charge),
    )
    made = books.change(made, balance_transaction=books.move_money("refund", made, -amount)["id"])
    _count_refunded(books, charge, amount)
    books.announce("refund.created", made)
    fate = behaviour(charge["payment_method"]).refunds
    if fate in ("pend", "fail_later"):
        books.later(LATER_SECONDS, "settle_refund" if fate == "pend" else "fail_refund", made)
    if fate == "pend":
        return books.change(made, pending_reason="insufficient_funds")
    return fail_refund(books, made) if fate == "fail" else settle_refund(books, made)


def give_back(books: Books, charge: Json, amount: int) -> None:
    """A refund that is known to have succeeded, whatever the card."""
    made = books.add(
        "refund", "re", status="succeeded", amount=amount, reason=None, metadata={}, **belonging_to(charge)
    )
    books.change(made, balance_transaction=books.move_money("refund", made, -amount)["id"])
    _count_refunded(books, charge, amount)


def undo_payment(books: Books, charge: Json, amount: int, kind: str, category: str) -> None:
    """Stripe lists this among the charge's refunds. Only its entry shows that it is none."""
    made = books.add(
        "refund", "re", status="succeeded", amount=amount, reason=None, metadata={}, **belonging_to(charge)
    )
    entry = books.move_money(kind, made, -amount, category=category)
    released = amount if category == "partial_capture_reversal" else 0
    _count_refunded(books, charge | {"amount_released": charge.get("amount_released", 0) + released}, amount)
    books.announce("refund.created", books.change(made, balance_transaction=entry["id"]))


def reverse_payment(books: Books, charge: Json) -> None:
    """The customer's bank takes back what is left of a debit that had succeeded, with no dispute."""
    if not (left := _left(_captured(charge))):
        raise SandboxError(400, "charge_already_refunded", "Nothing is left to take back.")
    books.move_money("payment_reversal", charge, -left, category="charge_failure")
    books.change(charge, amount_reversed=left)


def make_lost_refund(books: Books, lost: Json) -> None:
    """Completes a refund that was answered with a 500, as Stripe may."""
    books.change(lost, status="made")
    refund(books, lost["params"])


def settle_refund(books: Books, made: Json) -> Json:
    trace = {
        "card": {
            "reference": f"7400000000000{made['id'][-10:]}",
            "reference_type": "acquirer_reference_number",
        }
    }
    made = books.change(made, status="succeeded", pending_reason=None, destination_details=trace)
    books.announce("refund.updated", made)
    return made


def fail_refund(books: Books, made: Json) -> Json:
    _count_refunded(books, books.get("charge", made["charge"]), -made["amount"])
    entry = books.move_money("refund_failure", made, made["amount"])
    made = books.change(
        made,
        status="failed",
        pending_reason=None,
        failure_reason="expired_or_canceled_card",
        failure_balance_transaction=entry["id"],
    )
    books.announce("refund.failed", made)
    return made


def open_dispute(books: Books, charge: Json, inquiry: bool) -> Json:
    """An inquiry takes no money and leaves the charge refundable."""
    books.change(_captured(charge), disputed=True)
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


def pay_out(books: Books, params: Json) -> Json:
    payout = books.add("payout", "po", status="paid", amount=int(params["amount"]), currency=params["currency"].lower())
    return books.change(payout, balance_transaction=books.move_money("payout", payout, -payout["amount"])["id"])


def _charge_back(books: Books, dispute: Json) -> Json:
    dispute = move_disputed(books, dispute, -dispute["amount"], _DISPUTE_FEE)
    return books.change(dispute, status="needs_response", is_charge_refundable=False)


def move_disputed(books: Books, dispute: Json, amount: int, fee: int = 0) -> Json:
    entry = books.move_money("adjustment", dispute, amount, fee, "dispute" if amount < 0 else "dispute_reversal")
    withdrawn = _withdrawn(dispute) - amount
    return books.change(dispute, withdrawn=withdrawn, balance_transactions=[*dispute["balance_transactions"], entry])


def _withdrawn(dispute: Json) -> int:
    return int(dispute.get("withdrawn") or dispute["amount"] * len(dispute["balance_transactions"]))


def _left(charge: Json) -> int:
    gone = charge["amount_refunded"] - charge.get("amount_released", 0) + charge.get("amount_reversed", 0)
    return max(int(charge["amount_captured"] - gone), 0)


def _captured(charge: Json) -> Json:
    if not charge["captured"] or charge["status"] != "succeeded":
        raise SandboxError(400, "charge_not_refundable", "This charge took no money.")
    return charge


def belonging_to(charge: Json) -> Json:
    return {
        "charge": charge["id"],
        "payment_intent": charge["payment_intent"],
        "currency": charge["currency"],
        "settles_in": charge.get("settles_in"),
    }


def _count_refunded(books: Books, charge: Json, amount: int) -> None:
    total = charge["amount_refunded"] + amount
    books.change(charge, amount_refunded=total, refunded=total == charge["amount_captured"])
