"""Payment intents and their charges, as Stripe keeps them."""

from hashlib import sha256

from ledger.providers.stripe.sandbox import refunds
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import (
    LATER_SECONDS,
    VOUCHER_SECONDS,
    behaviour,
    looks_real,
    settlement_currency,
)
from ledger.providers.stripe.sandbox.forms import is_true, with_metadata
from ledger.providers.stripe.transport import Json

_CONFIRMABLE = ("requires_payment_method", "requires_confirmation", "requires_action")
_NO_KEY = "No Stripe key is set, and the sandbox cannot charge a real payment method. Set ONCELEDGER_STRIPE_API_KEY."
_SMALLEST_AMOUNT = 50
_DETAILS = ("customer", "description", "receipt_email", "setup_future_usage", "shipping")
_FIXED_ONCE_CONFIRMED = ("amount", "currency", "capture_method", "payment_method")


def create(books: Books, params: Json) -> Json:
    amount = require_chargeable(int(params["amount"]))
    method = params.get("payment_method")
    intent = books.add(
        "payment_intent",
        "pi",
        status="requires_confirmation" if method else "requires_payment_method",
        amount=amount,
        amount_received=0,
        currency=params["currency"].lower(),
        capture_method=params.get("capture_method", "automatic"),
        confirmation_method=params.get("confirmation_method", "automatic"),
        metadata=with_metadata({}, params),
        payment_method=method,
        latest_charge=None,
        last_payment_error=None,
        next_action=None,
        automatic_payment_methods=params.get("automatic_payment_methods"),
        **{name: params.get(name) or None for name in _DETAILS},
    )
    intent = books.change(intent, client_secret=f"{intent['id']}_secret_sandbox")
    return confirm(books, intent, params) if is_true(params.get("confirm")) else intent


def update(books: Books, intent: Json, params: Json) -> Json:
    if params.keys() & _FIXED_ONCE_CONFIRMED:
        _require(intent, *_CONFIRMABLE)
        _require_no_voucher(intent)
    changes = {name: params[name] or None for name in params.keys() & {*_DETAILS, *_FIXED_ONCE_CONFIRMED}}
    if "amount" in params:
        changes["amount"] = require_chargeable(int(params["amount"]))
    if "currency" in params:
        changes["currency"] = params["currency"].lower()
    if "payment_method" in params or ("amount" in params and intent["status"] == "requires_action"):
        has_method = changes.get("payment_method", intent["payment_method"])
        changes |= {"status": "requires_confirmation" if has_method else "requires_payment_method", "next_action": None}
    return books.change(intent, metadata=with_metadata(intent, params), last_payment_error=None, **changes)


def confirm_in_browser(books: Books, intent: Json, payment_method: str) -> None:
    """As Stripe.js does with the client secret. A decline is the customer's to see, and no error of the sandbox's."""
    if intent.get("confirmation_method") == "manual":
        raise SandboxError(400, "payment_intent_invalid_parameter", "Only a secret key can confirm this payment.")
    try:
        confirm(books, intent, {"payment_method": payment_method, "return_url": "", "use_stripe_sdk": True})
    except SandboxError as error:
        if error.status != 402:
            raise


def confirm(books: Books, intent: Json, params: Json) -> Json:
    method = method_for(intent, params)
    if intent["status"] not in _CONFIRMABLE or not method:
        raise _unexpected_state(intent)
    _check_redirects(intent, method, params)
    details = {name: params[name] or None for name in params.keys() & {*_DETAILS, "capture_method"}}
    intent = books.change(intent, payment_method=method, last_payment_error=None, **details)
    if looks_real(params.get("confirmation_token") or method):
        raise _decline(books, intent, "no_stripe_key", None, _NO_KEY)
    if behaviour(method).voucher:
        books.later(VOUCHER_SECONDS, "fail_challenge", intent)
        voucher = {"number": intent["id"][-10:], "expires_after": int(books.clock() + VOUCHER_SECONDS)}
        return _wait_for_customer(books, intent, "oxxo_display_details", voucher)
    challenges, absent = behaviour(method).challenges, _is_off_session(params)
    if not challenges or (absent and challenges == "when_present") or intent.get("authenticated") == method:
        return _attempt(books, intent)
    if absent or is_true(params.get("error_on_requires_action")):
        raise _decline(books, intent, "authentication_required", "authentication_required")
    # A confirmation token comes from Stripe.js, and asks for the challenge to be left to it.
    if "return_url" in params and not ("confirmation_token" in params or is_true(params.get("use_stripe_sdk"))):
        redirect = {"url": f"https://bank.example/challenge/{intent['id']}", "return_url": params["return_url"]}
        return _wait_for_customer(books, intent, "redirect_to_url", redirect)
    return _wait_for_customer(books, intent, "use_stripe_sdk", {})


def method_for(intent: Json, params: Json) -> str | None:
    if token := params.get("confirmation_token"):
        return "pm_card_" + str(token).removeprefix("ctoken_")
    if "payment_method_data" in params:
        return "pm_card_visa"
    method: str | None = params.get("payment_method") or intent["payment_method"]
    return method


def finish_challenge(books: Books, intent: Json, passed: bool) -> None:
    _require(intent, "requires_action")
    if passed and intent.get("confirmation_method") == "manual":  # the shop's server confirms once more
        books.change(intent, status="requires_confirmation", next_action=None, authenticated=intent["payment_method"])
    elif passed:
        _authorise(books, intent)
    else:
        _decline(books, intent, "payment_intent_authentication_failure", None)


def finish_processing(books: Books, intent: Json) -> None:
    _require(intent, "processing")
    card = behaviour(intent["payment_method"])
    if card.debit:
        _finish_debit(books, intent, books.get("charge", intent["latest_charge"]))
    elif card.decline_code:
        _decline(books, intent, "card_declined", card.decline_code)
    else:
        _authorise(books, intent)


def capture(books: Books, intent: Json, params: Json) -> Json:
    _require(intent, "requires_capture")
    left = intent["amount"] - intent["amount_received"]
    amount = int(params.get("amount_to_capture") or left)
    if amount > left:
        raise SandboxError(400, "amount_too_large", "No more than the hold can be captured.")
    charge = _book_capture(books, books.get("charge", intent["latest_charge"]), amount)
    intent = intent | {"metadata": with_metadata(intent, params)}
    if not is_true(params.get("final_capture", True)):
        return books.change(intent, amount_received=charge["amount_captured"])
    return _succeed(books, intent, charge)


def capture_and_refund_rest(books: Books, intent: Json, amount: int) -> None:
    """Before API version 2025-03-31, Stripe booked the whole hold and gave the rest back as a refund."""
    _require(intent, "requires_capture")
    if intent["amount_received"] or not 0 < amount < intent["amount"]:
        raise SandboxError(
            400, "amount_too_large", "Give an amount that is less than the hold, of which none is captured."
        )
    charge = _book_capture(books, books.get("charge", intent["latest_charge"]), intent["amount"])
    refunds.undo_payment(books, charge, intent["amount"] - amount, "refund", "partial_capture_reversal")
    _succeed(books, intent, books.change(books.get("charge", charge["id"]), amount_captured=amount))


def cancel(books: Books, intent: Json, params: Json) -> Json:
    _require(intent, *_CONFIRMABLE, "requires_capture")
    _require_no_voucher(intent)
    reason = params.get("cancellation_reason")
    intent = books.change(
        intent, status="canceled", cancellation_reason=reason, last_payment_error=None, next_action=None
    )
    books.announce("payment_intent.canceled", intent)
    return intent


def expire_hold(books: Books, intent: Json) -> None:
    _require(intent, "requires_capture")
    cancel(books, intent, {"cancellation_reason": "automatic"})


def succeed_late(books: Books, intent: Json) -> None:
    """Stripe promises never to do this. The ledger must record it all the same."""
    _require(intent, "canceled")
    revived = {"payment_method": intent["payment_method"] or "pm_card_visa", "capture_method": "automatic"}
    _authorise(books, books.change(intent, cancellation_reason=None, **revived))


def require_chargeable(amount: int) -> int:
    if amount < _SMALLEST_AMOUNT:
        raise SandboxError(400, "amount_too_small", f"The amount must be at least {_SMALLEST_AMOUNT}.")
    return amount


def _require_no_voucher(intent: Json) -> None:
    """The customer can pay one until it expires."""
    if intent["status"] == "requires_action" and behaviour(intent["payment_method"]).voucher:
        raise _unexpected_state(intent)


def _is_off_session(params: Json) -> bool:
    return is_true(params.get("off_session")) or params.get("off_session") in ("one_off", "recurring")


def _check_redirects(intent: Json, method: str, params: Json) -> None:
    if not (automatic := intent.get("automatic_payment_methods")):
        return
    if automatic.get("allow_redirects") == "never":
        if behaviour(method).redirects:
            raise SandboxError(400, "payment_intent_incompatible_payment_method", "This payment allows no redirects.")
    elif "return_url" not in params and not _is_off_session(params):
        raise SandboxError(400, None, "A payment that may redirect its customer needs a return_url.")


def _wait_for_customer(books: Books, intent: Json, action: str, details: Json) -> Json:
    intent = books.change(intent, status="requires_action", next_action={"type": action, action: details})
    books.announce("payment_intent.requires_action", intent)
    return intent


def _attempt(books: Books, intent: Json) -> Json:
    card = behaviour(intent["payment_method"])
    if card.debit:
        charge = _book_capture(books, _add_charge(books, intent, "pending"), intent["amount"], "payment")
        intent = books.change(intent, latest_charge=charge["id"])
    if card.processes:
        intent = books.change(intent, status="processing")
        books.announce("payment_intent.processing", intent)
        books.later(LATER_SECONDS, "finish_processing", intent)
        return intent
    if card.decline_code:
        raise _decline(books, intent, "card_declined", card.decline_code)
    return _authorise(books, intent)


def _book_capture(books: Books, charge: Json, amount: int, kind: str = "charge") -> Json:
    entry = books.move_money(kind, charge, amount, fee=amount * 29 // 1000 + 30, category="charge")
    first = charge["balance_transaction"] or entry["id"]
    return books.change(
        charge, captured=True, amount_captured=charge["amount_captured"] + amount, balance_transaction=first
    )


def _succeed(books: Books, intent: Json, charge: Json) -> Json:
    intent = books.change(intent, status="succeeded", amount_received=charge["amount_captured"])
    books.announce("payment_intent.succeeded", intent)
    if dispute := behaviour(intent["payment_method"]).dispute:
        books.later(LATER_SECONDS, f"open_{dispute}", charge)
    return intent


def _finish_debit(books: Books, intent: Json, charge: Json) -> None:
    card = behaviour(intent["payment_method"])
    if not card.decline_code:
        _succeed(books, intent, books.change(charge, status="succeeded", paid=True))
        return
    if card.debit == "refund":
        refunds.undo_payment(books, charge, charge["amount"], "payment_failure_refund", "charge_failure")
    else:
        books.move_money("payment_failure_refund", charge, -charge["amount"], category="charge_failure")
    failed = books.change(books.get("charge", charge["id"]), status="failed", captured=False, amount_captured=0)
    _decline(books, intent, card.decline_code, None, "The bank returned the debit.", failed)


def _authorise(books: Books, intent: Json) -> Json:
    charge = _add_charge(books, intent, "succeeded")
    intent = books.change(intent, status="requires_capture", latest_charge=charge["id"], next_action=None)
    if intent["capture_method"] != "manual":
        return capture(books, intent, {})
    books.announce("payment_intent.amount_capturable_updated", intent)
    books.later(behaviour(intent["payment_method"]).hold_seconds, "expire_hold", intent)
    return intent


def _decline(
    books: Books,
    intent: Json,
    code: str,
    decline_code: str | None,
    message: str = "The card was declined.",
    charge: Json | None = None,
) -> SandboxError:
    advice = behaviour(intent["payment_method"]).advice_code
    charge = charge or _add_charge(books, intent, "failed")
    outcome = {"reason": decline_code, "advice_code": advice}
    books.change(charge, failure_code=code, failure_message=message, outcome=outcome)
    method = {"id": intent["payment_method"], "object": "payment_method", **charge["payment_method_details"]}
    why = {"decline_code": decline_code, "advice_code": advice, "charge": charge["id"], "payment_method": method}
    intent = books.change(
        intent,
        status="requires_payment_method",
        payment_method=None,
        next_action=None,
        latest_charge=charge["id"],
        last_payment_error={"type": "card_error", "code": code, "message": message, **why},
    )
    books.announce("payment_intent.payment_failed", intent)
    return SandboxError(402, code, message, "card_error", payment_intent=intent, **why)


def _add_charge(books: Books, intent: Json, status: str) -> Json:
    card = {
        "brand": "visa",
        "last4": "4242",
        "fingerprint": sha256(intent["payment_method"].encode()).hexdigest()[:16],
    }
    inherited = (
        "amount",
        "currency",
        "customer",
        "description",
        "metadata",
        "payment_method",
        "receipt_email",
    )
    return books.add(
        "charge",
        "ch",
        status=status,
        paid=status == "succeeded",
        payment_intent=intent["id"],
        captured=False,
        amount_captured=0,
        amount_refunded=0,
        refunded=False,
        disputed=False,
        balance_transaction=None,
        settles_in=settlement_currency(intent["payment_method"], intent["currency"]),
        payment_method_details={"type": "card", "card": card},
        **{name: intent[name] for name in inherited},
    )


def _require(intent: Json, *statuses: str) -> None:
    if intent["status"] not in statuses:
        raise _unexpected_state(intent)


def _unexpected_state(intent: Json) -> SandboxError:
    message = f"That cannot be done to a payment whose status is {intent['status']}."
    return SandboxError(400, "payment_intent_unexpected_state", message, payment_intent=intent)
