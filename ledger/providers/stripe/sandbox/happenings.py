"""What customers, banks and the dashboard do without us: on request, or when a card's appointment falls due."""

from contextlib import suppress
from functools import partial
from typing import Literal

from ledger.providers.stripe.sandbox import disputes, intents, refunds, sessions
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.transport import Json

Happening = Literal[
    "pay_in_browser",
    "expire_session",
    "pass_challenge",
    "fail_challenge",
    "finish_processing",
    "expire_hold",
    "capture_in_dashboard",
    "capture_and_keep_hold",
    "capture_and_refund_rest",
    "cancel_in_dashboard",
    "succeed_late",
    "reverse_payment",
    "refund_in_dashboard",
    "settle_refund",
    "fail_refund",
    "make_lost_refund",
    "open_chargeback",
    "open_inquiry",
    "escalate_inquiry",
    "adjust_dispute",
    "win_dispute",
    "win_part_of_dispute",
    "lose_dispute",
]


def play(
    books: Books, happening: Happening, subject_id: str, amount: int | None = None, payment_method: str | None = None
) -> None:
    """The subject is a Session, intent, charge, refund or dispute.

    A Session stands for its intent, and a charge for the newest of its parts that fits.
    """
    session = books.objects.get(sessions.KIND, subject_id)
    subject_id = (session and session["payment_intent"]) or subject_id
    intent = partial(books.get, "payment_intent", subject_id)
    match happening:
        case "pay_in_browser" if session := session or sessions.of_intent(books, subject_id):
            sessions.pay(books, session, payment_method or "pm_card_visa", amount)
        case "pay_in_browser":
            method = payment_method or intent()["payment_method"] or "pm_card_visa"
            intents.confirm_in_browser(books, intent(), method)
        case "expire_session":
            sessions.expire(
                books, session or sessions.of_intent(books, subject_id) or books.get(sessions.KIND, subject_id)
            )
        case "pass_challenge" | "fail_challenge":
            intents.finish_challenge(books, intent(), happening == "pass_challenge")
        case "finish_processing":
            intents.finish_processing(books, intent())
        case "expire_hold":
            intents.expire_hold(books, intent())
        case "capture_in_dashboard":
            intents.capture(books, intent(), {"amount_to_capture": amount})
        case "capture_and_keep_hold":
            part = {"amount_to_capture": _required(amount), "final_capture": False}
            intents.capture(books, intent(), part)
        case "capture_and_refund_rest":
            intents.capture_and_refund_rest(books, intent(), _required(amount))
        case "reverse_payment":
            refunds.reverse_payment(books, _charge(books, subject_id))
        case "adjust_dispute":
            disputes.adjust_dispute(books, _part(books, "dispute", subject_id, "needs_response"), _required(amount))
        case "win_part_of_dispute":
            dispute = _part(books, "dispute", subject_id, "needs_response")
            disputes.close_dispute(books, dispute, won=False, part_won=_required(amount))
        case "cancel_in_dashboard":
            intents.cancel(books, intent(), {})
        case "succeed_late":
            intents.succeed_late(books, intent())
        case "refund_in_dashboard":
            refunds.refund(books, {"charge": _charge(books, subject_id)["id"]} | ({"amount": amount} if amount else {}))
        case "settle_refund":
            refunds.settle_refund(books, _part(books, "refund", subject_id, "pending"))
        case "fail_refund":
            refunds.fail_refund(books, _part(books, "refund", subject_id, "pending", "succeeded"))
        case "make_lost_refund":
            refunds.make_lost_refund(books, _part(books, "lost_refund", subject_id, "lost"))
        case "open_chargeback" | "open_inquiry":
            disputes.open_dispute(books, _charge(books, subject_id), happening == "open_inquiry")
        case "escalate_inquiry":
            disputes.escalate_inquiry(books, _part(books, "dispute", subject_id, "warning_needs_response"))
        case "win_dispute" | "lose_dispute":
            dispute = _part(books, "dispute", subject_id, "needs_response", "warning_needs_response")
            disputes.close_dispute(books, dispute, happening == "win_dispute")
    sessions.follow_intent(books, subject_id)


def keep_appointments(books: Books) -> None:
    for appointment in books.appointments_due():
        books.objects.remove("appointment", appointment["id"])
        with suppress(SandboxError):  # as when a hold was captured before it could expire
            play(books, appointment["happening"], appointment["subject"])


def _required(amount: int | None) -> int:
    if not amount:
        raise SandboxError(400, "parameter_missing", "This happening needs an amount.")
    return amount


def _charge(books: Books, subject_id: str) -> Json:
    return refunds.charge_for(books, {"payment_intent" if subject_id.startswith("pi_") else "charge": subject_id})


def _part(books: Books, kind: str, subject_id: str, *statuses: str) -> Json:
    named = books.objects.get(kind, subject_id)
    for part in [named] if named else books.objects.newest_first(kind, _charge(books, subject_id)["id"]):
        if part["status"] in statuses:
            return part
    raise SandboxError(400, None, f"This charge has no {kind.removeprefix('lost_')} that is {' or '.join(statuses)}.")
