"""What is sent under each provider key: a function of the charge's events alone, so that a repeat is exact."""

from string import punctuation
from urllib.parse import quote

from ledger.domain.payment import Charge, Refund
from ledger.providers.stripe.transport import Json, Request
from ledger.providers.stripe.units import to_stripe

MARK_PREFIX = "onceledger_"
REPLACED_MARK = MARK_PREFIX + "replaced"
WITH_CHARGE = {"expand": ["latest_charge"]}


def create(charge: Charge, ledger_id: str) -> Request:
    terms = charge.terms
    tag = mark(
        ledger=ledger_id,
        charge=charge.id,
        reference=charge.reference,
        attempt=charge.attempt,
        customer=terms.customer,
    )
    params = {
        "amount": to_stripe(terms.amount, terms.currency),
        "currency": terms.currency.lower(),
        "customer": terms.provider_customer,
        # Sent here and not on confirm: a decline detaches it, so no stray confirm can try the card again.
        "payment_method": terms.reusable_payment_method,
        "description": terms.description,
        "statement_descriptor_suffix": terms.statement_descriptor_suffix,
        "capture_method": None if terms.capture else "manual",
        "setup_future_usage": "off_session" if terms.save_payment_method else None,
        # Stripe refuses to confirm an intent that might redirect a customer with nowhere to return to. Off session
        # nobody is redirected, and "never" would shut out saved methods that once did, such as PayPal.
        "automatic_payment_methods": {
            "enabled": True,
            "allow_redirects": "never" if terms.customer_present and not terms.return_url else "always",
        },
        "metadata": terms.metadata | tag,
    }
    return Request("POST", "/v1/payment_intents", _present(params), charge.provider_key("create"))


def confirm(charge: Charge) -> Request:
    params = {
        "confirmation_token": None if charge.terms.reusable_payment_method else charge.terms.payment_method,
        "off_session": None if charge.terms.customer_present else True,
        # Stripe takes only ASCII here. A browser reads the two spellings alike.
        "return_url": charge.terms.return_url and quote(charge.terms.return_url, safe=punctuation),
    }
    return Request("POST", _intent(charge, "confirm"), _present(params) | WITH_CHARGE, charge.provider_key("confirm"))


def capture(charge: Charge) -> Request:
    params = {"amount_to_capture": to_stripe(charge.amount_to_capture or 0, charge.currency)}
    return Request("POST", _intent(charge, "capture"), params | WITH_CHARGE, charge.provider_key("capture"))


def cancel(charge: Charge) -> Request:
    return Request("POST", _intent(charge, "cancel"), {}, charge.provider_key("cancel"))


def refund(charge: Charge, refund: Refund, ledger_id: str) -> Request:
    params = {
        "amount": to_stripe(refund.amount, charge.currency),
        "reason": refund.reason,
        "metadata": mark(ledger=ledger_id, refund=refund.id, reference=refund.reference),
    }
    return Request("POST", "/v1/refunds", belonging_to(charge) | _present(params), refund.provider_key)


def belonging_to(charge: Charge) -> Json:
    """The usual export names only the provider's charge, so an imported charge may have no intent."""
    if charge.provider_payment_id:
        return {"payment_intent": charge.provider_payment_id}
    return {"charge": charge.provider_charge_id}


def object_path(kind: str, object_id: str | None) -> str:
    return f"/v1/{kind}/{quote(object_id or '', safe='')}"


def _intent(charge: Charge, verb: str) -> str:
    return f"{object_path('payment_intents', charge.provider_payment_id)}/{verb}"


def mark(**facts: str | int | None) -> dict[str, str]:
    return {MARK_PREFIX + name: str(value) for name, value in facts.items() if value is not None}


def _present(params: Json) -> Json:
    return {name: value for name, value in params.items() if value is not None}
