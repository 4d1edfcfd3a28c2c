"""A shop that remembers what it was promised, and holds the provider's books and the ledger's to it."""

import asyncio
from collections import Counter
from contextlib import suppress

import httpx

from tests.support.client import order
from tests.support.waiting import eventually

PRICE = 10_000


class Shop:
    """Every tenth order's card is declined. `doors` are clients, one for each instance."""

    def __init__(self, provider, *doors):
        self.provider = provider
        self.doors = list(doors)
        self.charge_ids = {}
        self.refunds = {}

    async def insist(self, path, body, key, door=0):
        """Sends the same request until it gets an answer, as the API asks of its callers."""

        async def attempt():
            with suppress(httpx.TransportError):
                response = await self.doors[door].command(path, body, key)
                return response.status_code != 503 and response

        return await eventually(attempt)

    async def buy(self, number, press=1, door=0):
        card = "pm_card_chargeDeclined" if _is_declined(number) else "pm_card_visa"
        body = order(f"order-{number}", amount=PRICE, customer=f"c-{number}", payment_method=card)
        response = await self.insist("/v1/charges", body, f"buy-{number}-{press}", door)
        assert response.is_success, response.text
        assert self.charge_ids.setdefault(number, response.json()["id"]) == response.json()["id"]

    async def ask_refund(self, number, amount=3000, press=1, door=0):
        """Whether it was accepted. A partial one, since the provider has no guard against a second of those."""
        path = f"/v1/charges/{self.charge_ids[number]}/refunds"
        response = await self.insist(path, {"amount": amount}, f"refund-{number}-{press}", door)
        if response.is_success:
            self.refunds[response.json()["id"]] = (number, amount)
        else:
            assert response.json()["code"] == "refund_exceeds_charge", response.text
        return response.is_success

    async def buy_all(self, numbers, press=1):
        await asyncio.gather(*(self.buy(number, press) for number in numbers))

    async def refund_all(self, numbers):
        assert all(await asyncio.gather(*(self.ask_refund(number) for number in numbers if not _is_declined(number))))

    async def keep_trading(self, stop, first=100, lanes=4):
        """Buys and refunds, several orders at a time, until `stop` is set."""

        async def trade(number):
            while not stop.is_set():
                await self.buy(number)
                await self._settled(number)
                await self.refund_all([number])
                number += lanes

        await asyncio.gather(*(trade(first + lane) for lane in range(lanes)))

    async def sold_more(self, orders):
        enough = len(self.charge_ids) + orders
        await eventually(lambda: len(self.charge_ids) >= enough)

    async def check(self):
        """Waits for everything to settle. Each order is then paid once, less exactly the refunds accepted."""
        refunded = Counter()
        for number, amount in self.refunds.values():
            refunded[number] += amount
        for number in list(self.charge_ids):
            charge = await self._settled(number)
            expected = ("failed" if _is_declined(number) else "succeeded", refunded[number])
            assert (charge["status"], charge["amount_refunded"]) == expected, charge
        paid = {f"order-{n}": PRICE - refunded[n] for n in self.charge_ids if not _is_declined(n)}
        assert self.provider.times_charged() == dict.fromkeys(paid, 1)
        assert self.provider.kept() == paid
        await eventually(self._reports_are_current)
        assert (await self.doors[0].balances()).get("provider:stripe", 0) == sum(paid.values())

    async def _reports_are_current(self):
        response = await self.doors[0].get("/v1/balances")
        assert response.status_code in (200, 503), response.text
        return response.is_success and not response.json()["stale"]

    async def _settled(self, number):
        async def look():
            with suppress(httpx.TransportError):
                response = await self.doors[0].get(f"/v1/charges/{self.charge_ids[number]}?wait=5")
                assert response.status_code in (200, 503), response.text
                parts = [charge := response.json(), *charge.get("refunds", ())]
                return response.is_success and all(part["status"] != "pending" for part in parts) and charge

        return await eventually(look)


def _is_declined(number):
    return number % 10 == 9
