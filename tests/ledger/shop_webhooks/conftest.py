import asyncio
from collections import Counter

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from tests.support.waiting import eventually


class Shop:
    """An endpoint on loopback. `answer` gives the status for an event, and `listening` can hold every answer back."""

    def __init__(self):
        self.requests = []
        self.taken = []
        self.answer = lambda event: 204
        self.headers = {}
        self.listening = asyncio.Event()
        self.listening.set()
        self.runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)

    async def open(self):
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        self.url = f"{self.origin}/hooks/token-in-the-path"
        return self

    async def subscribe(self, ledger, *types):
        self.endpoints = ledger.services.endpoints
        self.endpoint = await self.endpoints.add("operator-1", self.url, self.origin, types, every=not types)
        return self

    async def shown(self, check):
        """The endpoint as the ledger lists it, once `check` likes that."""

        async def look():
            (view,) = (view for view in await self.endpoints.all() if view.id == self.endpoint.id)
            return check(view) and view

        return await eventually(look)

    def verified(self, secret):
        return [Webhook(secret).verify(body, headers) for _, headers, body in self.requests]

    def times_taken(self):
        return Counter(event["position"] for event in self.taken)

    async def _handle(self, request):
        self.requests.append((request.path, dict(request.headers), await request.read()))
        await self.listening.wait()
        status = self.answer(event := await request.json())
        if status < 300:
            self.taken.append(event)
        return web.Response(status=status, headers={"Location": f"{self.origin}/elsewhere"} | self.headers)


@pytest.fixture
async def open_shop():
    shops = []

    async def open_one():
        shops.append(shop := Shop())
        return await shop.open()

    yield open_one
    for shop in shops:
        shop.listening.set()
        await shop.runner.cleanup()
