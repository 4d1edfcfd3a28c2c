"""Webhooks from the ledger."""

from collections.abc import Mapping

from standardwebhooks import Webhook, WebhookVerificationError

from onceledger._errors import InvalidWebhook


def verify_webhook(body: bytes, headers: Mapping[str, str], secret: str) -> str | None:
    """The reference of the order that has changed, or None if the event is about no order.

    Events come twice, late and out of order, so nothing else in one is worth acting on. Lock your own order, and then
    `check` it.
    """
    try:
        event = Webhook(secret).verify(body, dict(headers))
    except WebhookVerificationError as error:
        raise InvalidWebhook(f"{error}. Pass the body as it came, and this endpoint's secret.") from None
    kind, _, reference = str(event["stream"]).partition(":")
    return reference if kind == "payment" else None
