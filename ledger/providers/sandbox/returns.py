"""Refunds, disputes and payouts, as Stripe keeps them."""

from ledger.providers.sandbox.books import Books, Rejection
from ledger.providers.sandbox.cards import LATER_SECONDS, behaviour
from ledger.providers.stripe.transport import Json

_DISPUTE_FEE = 1500


def charge_for(books: Books, params: Json) -> Json:
    charge_id = params.get("charge") or books.get("payment_intent", params["payment_intent"])["latest_charge"]
    if not charge_id:
        raise Rejection(400, "charge_not_refundable", "This payment has no charge.")
    return books.get("charge", charge_id)


def refund(books: Books, params: Json) -> Json:
    charge = _captured(charge_for(books, params))
    if any(not dispute["is_charge_refundable"] for dispute in books.shelves.newest_first("dispute", charge["id"])):
        raise Rejection(400, "charge_disputed", "This charge has been charged back.")
    left = charge["amount_captured"] - charge["amount_refunded"]
    amount = int(params.get("amount", left))
    if not 0 < amount <= left:
        raise Rejection(400, "amount_too_large" if left else "charge_already_refunded", f"{left} is left to refund.")
    made = books.add(
        "refund",
        "re",
        status="pending",
        amount=amount,
        reason=params.get("reason"),
        metadata=params.get("metadata", {}),
        **_belonging_to(charge),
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
        **_belonging_to(charge),
    )
    dispute = dispute if inquiry else _charge_back(books, dispute)
    books.announce("charge.dispute.created", dispute)
    return dispute


def escalate_inquiry(books: Books, inquiry: Json) -> None:
    books.announce("charge.dispute.funds_withdrawn", _charge_back(books, inquiry))


def close_dispute(books: Books, dispute: Json, won: bool) -> Json:
    if dispute["status"] == "warning_needs_response":
        dispute = books.change(dispute, status="warning_closed")
    elif won:
        entries = [
            *dispute["balance_transactions"],
            books.move_money("adjustment", dispute, dispute["amount"]),
        ]
        dispute = books.change(dispute, status="won", is_charge_refundable=True, balance_transactions=entries)
    else:
        dispute = books.change(dispute, status="lost")
    books.announce("charge.dispute.closed", dispute)
    return dispute


def pay_out(books: Books, params: Json) -> Json:
    payout = books.add("payout", "po", status="paid", amount=int(params["amount"]), currency=params["currency"].lower())
    return books.change(payout, balance_transaction=books.move_money("payout", payout, -payout["amount"])["id"])


def _charge_back(books: Books, dispute: Json) -> Json:
    entry = books.move_money("adjustment", dispute, -dispute["amount"], fee=_DISPUTE_FEE)
    return books.change(dispute, status="needs_response", is_charge_refundable=False, balance_transactions=[entry])


def _captured(charge: Json) -> Json:
    if not charge["captured"]:
        raise Rejection(400, "charge_not_refundable", "This charge took no money.")
    return charge


def _belonging_to(charge: Json) -> Json:
    return {
        "charge": charge["id"],
        "payment_intent": charge["payment_intent"],
        "currency": charge["currency"],
    }


def _count_refunded(books: Books, charge: Json, amount: int) -> None:
    total = charge["amount_refunded"] + amount
    books.change(charge, amount_refunded=total, refunded=total == charge["amount_captured"])
