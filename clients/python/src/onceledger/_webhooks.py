"""Webhooks from the ledger."""

from collections.abc import Mapping

from standardwebhooks import Webhook, WebhookVerificationError

from onceledger._calls import Call, Steps
from onceledger._errors import InvalidWebhook
from onceledger._models import Order
from onceledger._orders import order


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


def order_from_webhook(call: Call, body: bytes, headers: Mapping[str, str], secret: str) -> Steps[Order | None]:
    """Verifies a webhook, and reads its order as it stands now, however late the event. To fulfil, use `check`."""
    reference = verify_webhook(body, headers, secret)
    return (yield from order(call, reference)) if reference else None
