"""The charge job that most shops begin with: call the provider, record the answer, and retry on a timeout."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from api.demo.orders import CURRENCY, TIMEOUT_SECONDS, DemoOrder
from ledger.providers.stripe.client import StripeTransport
from ledger.providers.stripe.transport import Reply, Request


def run(api_base: str, api_key: str, orders: Sequence[DemoOrder], records: Path) -> None:
    """Charges each order that has no record in the folder `records`."""

    async def charge_all() -> None:
        stripe = StripeTransport(api_key, api_base, lambda _: asyncio.sleep(0))
        unpaid = (order for order in orders if not (records / str(order.number)).exists())
        await asyncio.gather(*(_charge(stripe, order, records) for order in unpaid))
        await stripe.close()

    asyncio.run(charge_all())


async def _charge(stripe: StripeTransport, order: DemoOrder, records: Path) -> None:
    params = {
        "amount": order.amount,
        "currency": CURRENCY.lower(),
        "payment_method": order.card("naive"),
        "receipt_email": order.email("naive"),
        "metadata": {"order_id": order.reference("naive")},
        "confirm": True,
    }
    timeout_seconds = TIMEOUT_SECONDS
    while not isinstance(
        reply := await stripe.send(Request("POST", "/v1/payment_intents", params), timeout_seconds), Reply
    ):
        timeout_seconds *= 2
    (records / str(order.number)).write_text(reply.body["id"])
