import asyncio

import httpx

from onceledger import AsyncLedger, Ledger, Paid


def test_both_clients_have_the_same_methods_from_the_same_functions():
    def methods(client):
        public = {name: method for name, method in vars(client).items() if not name.startswith("_")}
        return {name: method.__wrapped__ for name, method in public.items() if not name.endswith("close")}

    assert "pay" in methods(Ledger)
    assert methods(AsyncLedger) == methods(Ledger)


def test_the_async_client_pays_retries_and_lists(sandbox_ledger, reference):
    class FirstRequestLost(httpx.AsyncHTTPTransport):
        lost = False

        async def handle_async_request(self, request):
            if not self.lost:
                self.lost = True
                raise httpx.ConnectError("")
            return await super().handle_async_request(request)

    async def shop():
        async with AsyncLedger(sandbox_ledger.url, sandbox_ledger.api_key, transport=FirstRequestLost()) as ledger:
            presses = (ledger.pay(reference, 4999, "ZAR", customer="c-1", payment_method="pm_card_visa") for _ in "12")
            return await asyncio.gather(*presses), [charge.id async for charge in ledger.charges(reference=reference)]

    outcomes, listed = asyncio.run(shop())

    assert [(type(outcome), [outcome.charge.id]) for outcome in outcomes] == [(Paid, listed)] * 2
