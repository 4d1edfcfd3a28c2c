"""Stripe's webhooks, which carry a signature in place of an API key."""

from fastapi import APIRouter, Request

from api.http.bodies import read_body
from api.http.guards import services_of
from api.http.problems import documented
from ledger.domain.refusals import Code, Refusal
from ledger.providers.registry import webhooks
from ledger.service.views import View
from ledger.store.inbox import keep_webhook

router = APIRouter(tags=["Providers"])

# Events about invoices with many lines are far larger than any command.
MAX_EVENT_BYTES = 512 * 1024

_REFUSALS = (
    Code.INVALID_SIGNATURE,
    Code.INVALID_REQUEST,
    Code.WRONG_MODE,
    Code.REQUEST_TIMEOUT,
    Code.BODY_TOO_LARGE,
    Code.DATABASE_UNAVAILABLE,
)


class Receipt(View):
    received: bool = True


@router.post("/v1/providers/stripe/webhook", operation_id="receive_stripe_event", responses=documented(*_REFUSALS))
async def receive_stripe_event(request: Request) -> Receipt:
    """Checks `Stripe-Signature` and stores the event before answering. The object is then read from Stripe."""
    services = services_of(request)
    secret = services.settings.stripe_webhook_secret
    body = await read_body(request, MAX_EVENT_BYTES)
    if secret is None:
        raise Refusal(Code.INVALID_SIGNATURE, "Set ONCELEDGER_STRIPE_WEBHOOK_SECRET to take Stripe's webhooks.")
    webhooks.verify(body, request.headers.get("stripe-signature", ""), secret.get_secret_value())
    webhook = webhooks.parse_webhook(body)
    if webhook.live != (services.mode == "live"):
        raise Refusal(Code.WRONG_MODE, f"This is a {services.mode} ledger. Send the event to one of its own mode.")
    await keep_webhook(services.database, services.log.ledger_id, webhook)
    return Receipt()
