"""Refunds and reversals, as Stripe keeps them."""

from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import LATER_SECONDS, behaviour
from ledger.providers.stripe.transport import Json


def charge_for(books: Books, params: Json) -> Json:
    charge_id = params.get("charge") or books.get("payment_intent", params["payment_intent"])["latest_charge"]
    if not charge_id:
        raise SandboxError(400, "charge_not_refundable", "This payment has no charge.")
    return books.get("charge", charge_id)


def refund(books: Books, params: Json) -> Json:
    charge = require_captured(charge_for(books, params))
    if any(not dispute["is_charge_refundable"] for dispute in books.objects.newest_first("dispute", charge["id"])):
        raise SandboxError(400, "charge_disputed", "This charge has been charged back.")
    left = _left(charge)
    amount = int(params.get("amount", left))
    if not 0 < amount <= left:
        raise SandboxError(400, "amount_too_large" if left else "charge_already_refunded", f"{left} is left to refund.")
    made = give_back(
        books, charge, amount, status="pending", reason=params.get("reason"), metadata=params.get("metadata", {})
    )
    books.announce("refund.created", made)
    fate = behaviour(charge["payment_method"]).refunds
    if fate in ("pend", "fail_later"):
        books.later(LATER_SECONDS, "settle_refund" if fate == "pend" else "fail_refund", made)
    if fate == "pend":
        return books.change(made, pending_reason="insufficient_funds")
    return fail_refund(books, made) if fate == "fail" else settle_refund(books, made)


def give_back(
    books: Books, charge: Json, amount: int, kind: str = "refund", category: str | None = None, **fields: object
) -> Json:
    """A refund with its entry. It has succeeded, whatever the card, unless `fields` say otherwise."""
    usual = Json(status="succeeded", reason=None, metadata={})
    made = books.add("refund", "re", amount=amount, **usual | fields, **belonging_to(charge))
    _count_refunded(books, charge, amount)
    return books.change(made, balance_transaction=books.move_money(kind, made, -amount, category=category)["id"])


def undo_payment(books: Books, charge: Json, amount: int, kind: str, category: str) -> None:
    """Stripe lists this among the charge's refunds. Only its entry shows that it is none."""
    released = charge.get("amount_released", 0) + (amount if category == "partial_capture_reversal" else 0)
    books.announce("refund.created", give_back(books, charge | {"amount_released": released}, amount, kind, category))


def reverse_payment(books: Books, charge: Json) -> None:
    """The customer's bank takes back what is left of a debit that had succeeded, with no dispute."""
    if not (left := _left(require_captured(charge))):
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


def _left(charge: Json) -> int:
    gone = charge["amount_refunded"] - charge.get("amount_released", 0) + charge.get("amount_reversed", 0)
    return max(int(charge["amount_captured"] - gone), 0)


def require_captured(charge: Json) -> Json:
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
