"""The charge job that most shops begin with: call Stripe's library, record the answer, and retry if there was none."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stripe

from api.demo.orders import CURRENCY, TIMEOUT_SECONDS, DemoOrder


def run(api_base: str, api_key: str, orders: Sequence[DemoOrder], records: Path) -> None:
    """Charges each order that has no record in the folder `records`."""
    stripe.enable_telemetry = False

    def charge(order: DemoOrder) -> None:
        timeout_seconds = TIMEOUT_SECONDS
        while not (record := records / order.reference).exists():
            http = stripe.RequestsClient(timeout=timeout_seconds)
            client = stripe.StripeClient(api_key, base_addresses={"api": api_base}, http_client=http)
            try:
                record.write_text(_pay(client, order).id)
            except (stripe.APIConnectionError, stripe.APIError):
                timeout_seconds *= 2

    with ThreadPoolExecutor(len(orders)) as threads:
        list(threads.map(charge, orders))


def _pay(client: stripe.StripeClient, order: DemoOrder) -> stripe.PaymentIntent:
    return client.v1.payment_intents.create(
        {
            "amount": order.amount,
            "currency": CURRENCY.lower(),
            "payment_method": order.card,
            "receipt_email": order.email,
            "metadata": {"order_id": order.reference},
            "confirm": True,
        }
    )
