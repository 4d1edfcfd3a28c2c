"""Stripe's signed events, as the ids that they name."""

import orjson

from ledger.domain.provider_states import ProviderWebhook, Topic
from ledger.domain.refusals import Code, Refusal
from ledger.providers.stripe.params import MARK_PREFIX
from ledger.providers.stripe.reading import object_id, text
from ledger.providers.stripe.transport import Json

_TOLERANCE_SECONDS = 300
_MAX_ID = 255

# The first prefix that matches an event's type decides.
_TOPICS: dict[str, Topic] = {
    "charge.dispute.": "disputes",
    "charge.refund": "refunds",
    "refund.": "refunds",
    "payment_intent.created": "other",
    "payment_intent.": "payment",
    "charge.succeeded": "payment",
    "charge.captured": "payment",
    "charge.expired": "payment",
    "checkout.session.": "payment",
}


def verify(body: bytes, signature: str, secret: str) -> None:
    # Imported here because the package is slow to load, and an API that gets no webhooks has no use for it.
    import stripe

    try:
        stripe.WebhookSignature.verify_header(body.decode(), signature, secret, _TOLERANCE_SECONDS)
    except (stripe.SignatureVerificationError, ValueError, TypeError):
        detail = "Check ONCELEDGER_STRIPE_WEBHOOK_SECRET and the clock, and that nothing rewrites the body."
        raise Refusal(Code.INVALID_SIGNATURE, detail) from None


def parse_webhook(body: bytes) -> ProviderWebhook:
    try:
        event = orjson.loads(body)
        return webhook_of(event)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Refusal(Code.INVALID_REQUEST, "The body is not a Stripe event.") from None


def webhook_of(event: Json) -> ProviderWebhook:
    event_id, event_type, subject = text(event, "id"), text(event, "type"), event["data"]["object"]
    if not event_id or not event_type or len(event_id) > _MAX_ID:
        raise ValueError("an event has an id and a type")
    kind, subject_id = subject.get("object"), text(subject, "id")
    payment_id = subject_id if kind == "payment_intent" else object_id(subject, "payment_intent")
    charge_field = {"charge": "id", "payment_intent": "latest_charge"}.get(kind, "charge")
    charge_id = object_id(subject, charge_field)
    topic: Topic = next((topic for prefix, topic in _TOPICS.items() if event_type.startswith(prefix)), "other")
    ledger_id = text(subject.get("metadata") or {}, MARK_PREFIX + "ledger")
    is_guarded_page = kind == "checkout.session" and ledger_id
    return ProviderWebhook(
        id=event_id,
        type=event_type,
        topic=topic if payment_id or charge_id or is_guarded_page else "other",
        live=bool(event.get("livemode")),
        object_id=subject_id,
        payment_id=payment_id,
        charge_id=charge_id,
        ledger_id=ledger_id,
    )
