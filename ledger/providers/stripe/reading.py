"""Stripe's objects as reports. Whatever an answer holds, what comes out can be stored."""

from datetime import UTC, datetime
from fractions import Fraction
from typing import Any, Literal, cast, get_args

from ledger.domain.money import at_one_rate, is_rate_difference
from ledger.domain.provider_states import (
    DisputeReport,
    OwnershipTag,
    PaymentReport,
    PaymentState,
    RefundReport,
    RefundState,
    SessionReport,
)
from ledger.domain.references import OWN_REFERENCE_KEY
from ledger.domain.text import masked, storable
from ledger.domain.values import Card, Failure, RefundReason
from ledger.providers.stripe.entry_kinds import kind_of
from ledger.providers.stripe.params import MARK_PREFIX, REPLACED_MARK
from ledger.providers.stripe.transport import Json
from ledger.providers.stripe.units import from_stripe

_INTENT_STATES: dict[str, PaymentState] = {
    "requires_payment_method": "unconfirmed",
    "requires_confirmation": "unconfirmed",
    "requires_action": "requires_action",
    "processing": "processing",
    "requires_capture": "authorized",
    "succeeded": "succeeded",
    "canceled": "canceled",
    # A caller of the guard may ask for an API version from before 2019.
    "requires_source": "unconfirmed",
    "requires_source_action": "requires_action",
}
_CHARGE_STATES: dict[str, PaymentState] = {
    "succeeded": "succeeded",
    "pending": "processing",
    "failed": "declined",
}
_REFUND_STATES: dict[str, RefundState] = {
    "pending": "pending",
    "requires_action": "pending",
    "succeeded": "succeeded",
    "failed": "failed",
    "canceled": "failed",
}
_SESSION_STATES: dict[str, Literal["open", "complete", "expired"]] = {
    "open": "open",
    "complete": "complete",
    "expired": "expired",
}
_AWAITS_A_BANK = ("display_bank_transfer_instructions", "verify_with_microdeposits")
_BY_STRIPE = ("automatic", "expired")
_MAX_TEXT = 1000


class Unreadable(ValueError):
    """The object lacks an id, an amount or a currency, so nothing can be concluded from it."""


def read_intent(intent: Json) -> PaymentReport:
    status, currency = text(intent, "status") or "", read_currency(intent)
    charge, error = _part(intent, "latest_charge"), _part(intent, "last_payment_error")
    state = _INTENT_STATES.get(status, "unrecognised")
    if state == "unconfirmed" and (error or intent.get("latest_charge")):
        state = "declined"
    if state == "authorized" and intent.get("amount_received"):
        state = "succeeded"  # a hold that is captured in several parts has moved money with the first
    manual = intent.get("capture_method") == "manual"
    amount = read_amount(intent, "amount", currency)
    action = text(_part(intent, "next_action"), "type") or ""
    is_voucher = action.endswith("_display_details")  # such as `oxxo_display_details` and `boleto_display_details`
    received, charged_at = "amount_received" in intent, read_time(charge)
    return PaymentReport(
        state=state,
        amount=amount,
        currency=currency,
        payment_id=_required_id(intent),
        charge_id=object_id(intent, "latest_charge"),
        amount_captured=read_amount(intent, "amount_received", currency) if received else amount,
        provider_status=status,
        created_at=charged_at or read_time(intent),
        # A charge's own time is that of its authorisation, which for a hold is not when the money moved.
        captured_at=None if manual else charged_at,
        # The intent inside a 402 does not come with its charge.
        card=_card(charge) or read_declined_card(error),
        failure=read_failure(error) if error else _charge_failure(charge),
        cancel_reason="hold_expired" if manual and intent.get("cancellation_reason") in _BY_STRIPE else None,
        payment_method=object_id(intent, "payment_method"),
        # Any update wipes the error.
        declined_method=object_id(error or charge, "payment_method") if state == "declined" else None,
        saves_payment_method=bool(intent.get("setup_future_usage")),
        captures_later=manual,
        voucher=is_voucher,
        challenge=state == "requires_action" and not is_voucher and action not in _AWAITS_A_BANK,
        provider_customer=object_id(intent, "customer"),
        description=_prose(intent, "description"),
        invoice=_invoice(intent) or _invoice(charge),
        email=text(intent, "receipt_email") or _email(charge),
        metadata=_metadata(intent),
        tag=read_tag(intent, "charge"),
        replaced=_is_replaced(intent),
    )


def read_session(session: Json) -> SessionReport:
    currency, payment_id = read_currency(session), object_id(session, "payment_intent")
    state = _SESSION_STATES.get(text(session, "status") or "")
    is_free = state == "complete" and not payment_id and session.get("payment_status") == "no_payment_required"
    return SessionReport(
        state="free" if is_free else state or "unrecognised",
        session_id=_required_id(session),
        amount=read_amount(session, "amount_total", currency),
        currency=currency,
        payment_id=payment_id,
        created_at=read_time(session),
        tag=read_tag(session, "charge"),
        replaced=_is_replaced(session),
    )


def read_charge(charge: Json) -> PaymentReport:
    """One attempt on an intent, or a payment made with no intent at all. An intent's hold may have ended unseen."""
    status, currency = text(charge, "status") or "", read_currency(charge)
    state = _CHARGE_STATES.get(status, "unrecognised")
    if state == "succeeded" and not charge.get("captured"):
        state = "canceled" if charge.get("refunded") else "authorized"
    return PaymentReport(
        state=state,
        amount=read_amount(charge, "amount", currency),
        currency=currency,
        payment_id=object_id(charge, "payment_intent"),
        charge_id=_required_id(charge),
        amount_captured=read_amount(charge, "amount_captured", currency) if state == "succeeded" else 0,
        provider_status=status,
        created_at=read_time(charge),
        captured_at=read_time(charge),
        card=_card(charge),
        failure=_charge_failure(charge),
        payment_method=object_id(charge, "payment_method"),
        provider_customer=object_id(charge, "customer"),
        description=_prose(charge, "description"),
        invoice=_invoice(charge),
        email=_email(charge),
        metadata=_metadata(charge),
        tag=read_tag(charge, "charge"),
    )


def read_refund(refund: Json) -> RefundReport:
    status, currency, reason = text(refund, "status") or "", read_currency(refund), text(refund, "reason")
    state = _REFUND_STATES.get(status, "unrecognised")
    why = text(refund, "failure_reason") or status
    return RefundReport(
        state=state,
        refund_id=_required_id(refund),
        amount=read_amount(refund, "amount", currency),
        currency=currency,
        payment_id=object_id(refund, "payment_intent"),
        charge_id=object_id(refund, "charge"),
        provider_status=status,
        created_at=read_time(refund),
        reason=cast(RefundReason, reason) if reason in get_args(RefundReason) else None,
        failure=Failure(code=why, message="The refund did not reach the card.") if state == "failed" else None,
        pending_reason=text(refund, "pending_reason") if state == "pending" else None,
        bank_reference=text(_part(_part(refund, "destination_details"), "card"), "reference"),
        tag=read_tag(refund, "refund"),
    )


def read_dispute(dispute: Json) -> DisputeReport:
    currency = read_currency(dispute)
    amount, entries = read_amount(dispute, "amount", currency), dispute.get("balance_transactions") or ()
    movements = [entry for entry in entries if isinstance(entry, dict) and kind_of(entry, "dispute") != "fee"]
    withdrawn = max(_withdrawn(sorted(movements, key=lambda entry: entry.get("created") or 0), amount, currency), 0)
    return DisputeReport(
        dispute_id=_required_id(dispute),
        amount=amount,
        currency=currency,
        status=text(dispute, "status") or "unknown",
        funds_withdrawn=withdrawn > 0,
        part_withdrawn=None if withdrawn in (0, amount) else withdrawn,
        charge_refundable=bool(dispute.get("is_charge_refundable")),
        reason=text(dispute, "reason"),
        payment_id=object_id(dispute, "payment_intent"),
        charge_id=object_id(dispute, "charge"),
        created_at=read_time(dispute),
        funds_moved_at=max(filter(None, map(read_time, movements)), default=None),
    )


def _withdrawn(movements: list[Json], amount: int, currency: str) -> int:
    """The movements are in the settlement currency, where the first withdrawal stands for the whole amount."""
    settled_in = [text(entry, "currency") or currency for entry in movements]
    moved = [read_amount(entry, "amount", code.upper()) for entry, code in zip(movements, settled_in, strict=True)]
    if all(code.upper() == currency for code in settled_in):
        return -sum(moved)
    shares = at_one_rate(list(zip(moved, map(read_rate, movements), strict=True)))
    first = next((share for share in shares if share < 0), None)
    withdrawn = round(amount * sum(shares) / first) if first else 0
    return 0 if is_rate_difference(withdrawn, amount) else withdrawn


def read_failure(error: Json) -> Failure:
    return Failure(
        code=text(error, "code") or text(error, "type") or "refused",
        message=_prose(error, "message") or "The provider gave no reason.",
        decline_code=text(error, "decline_code"),
        advice_code=text(error, "advice_code"),
    )


def read_declined_card(error: Json) -> Card | None:
    return _card_of_method(_part(error, "payment_method"))


def read_tag(source: Json, kind: str) -> OwnershipTag | None:
    metadata = _part(source, "metadata")
    ledger_id, subject_id = text(metadata, MARK_PREFIX + "ledger"), text(metadata, MARK_PREFIX + kind)
    if not ledger_id or not subject_id:
        return None
    attempt = text(metadata, MARK_PREFIX + "attempt") or ""
    return OwnershipTag(
        ledger_id,
        subject_id,
        text(metadata, MARK_PREFIX + "reference"),
        int(attempt) if attempt.isdecimal() else None,
        text(metadata, MARK_PREFIX + "customer"),
        text(metadata, MARK_PREFIX + "guard"),
    )


def read_currency(source: Json) -> str:
    if not (currency := text(source, "currency")):
        raise Unreadable("currency")
    return currency.upper()


def read_amount(source: Json, name: str, currency: str) -> int:
    amount = source.get(name)
    if not isinstance(amount, int) or abs(amount) >= 10**15:
        raise Unreadable(name)
    return from_stripe(amount, currency)


def read_rate(entry: Json) -> Fraction | None:
    rate = entry.get("exchange_rate")
    return Fraction(str(rate)) if type(rate) in (int, float) else None


def read_time(source: Json) -> datetime | None:
    seconds = source.get("created")
    return datetime.fromtimestamp(seconds, UTC) if isinstance(seconds, int) and 0 < seconds < 10**11 else None


def text(source: Json, name: str) -> str | None:
    value = source.get(name)
    if not value or not isinstance(value, str):
        return None
    return value if len(value) <= _MAX_TEXT and value.isprintable() else storable(value[:_MAX_TEXT])


def object_id(source: Json, name: str) -> str | None:
    """A field holds an id or, when expanded, the object itself."""
    if not (value := source.get(name)):
        return None
    return text(value, "id") if isinstance(value, dict) else text(source, name)


def _required_id(source: Json) -> str:
    if not (found := text(source, "id")):
        raise Unreadable("id")
    return found


def _part(source: Json, name: str) -> Json:
    value: Any = source.get(name)
    return value if isinstance(value, dict) else {}


def _invoice(source: Json) -> str | None:
    """Since 2025 a payment has no `invoice`, and its order reference may name one instead."""
    named = object_id(source, "invoice") or text(_part(source, "payment_details"), "order_reference")
    return named if named and named.startswith("in_") else None


def _prose(source: Json, name: str) -> str | None:
    words = text(source, name)
    return words and masked(words)


def _email(charge: Json) -> str | None:
    return text(charge, "receipt_email") or text(_part(charge, "billing_details"), "email")


def _metadata(source: Json) -> tuple[tuple[str, str], ...]:
    metadata = _part(source, "metadata")
    # On an object that no ledger made, the shop wrote that one itself.
    named = (OWN_REFERENCE_KEY,) if MARK_PREFIX + "ledger" not in metadata else ()
    return tuple(
        (name, text(metadata, name) or "") for name in metadata if not name.startswith(MARK_PREFIX) or name in named
    )


def _is_replaced(source: Json) -> bool:
    return bool(text(_part(source, "metadata"), REPLACED_MARK))


def _card(charge: Json) -> Card | None:
    return _card_of_method(_part(charge, "payment_method_details"))


def _card_of_method(method: Json) -> Card | None:
    if not (card := _part(method, "card")):
        return None
    return Card(brand=text(card, "brand"), last4=text(card, "last4"), fingerprint=text(card, "fingerprint"))


def _charge_failure(charge: Json) -> Failure | None:
    """Cancelling wipes the intent's reason, but its last charge keeps one."""
    if charge.get("status") != "failed":
        return None
    outcome = _part(charge, "outcome")
    error = {"code": charge.get("failure_code"), "message": charge.get("failure_message")}
    return read_failure(error | {"decline_code": outcome.get("reason"), "advice_code": outcome.get("advice_code")})
