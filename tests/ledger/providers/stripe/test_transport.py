"""The way to Stripe and back: proxies, and the headers that come with an error."""

import asyncio
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from ledger.providers.stripe import client, errors
from ledger.providers.stripe.transport import Reply, Request

LOOK = Request("GET", "/v1/payment_intents/pi_1", {})
ERROR = {"error": {"type": "api_error", "message": "No."}}


async def send(api_base):
    transport = client.StripeTransport("sk_test_1", api_base, lambda _: asyncio.sleep(0))
    try:
        return await transport.send(LOOK, 30)
    finally:
        await transport.close()


@pytest.mark.parametrize(
    ("environment", "api_base", "proxy"),
    [
        ({}, "https://api.example", None),
        ({"HTTPS_PROXY": "http://proxy.example:3128"}, "https://api.example", "http://proxy.example:3128"),
        ({"https_proxy": "proxy.example:3128"}, "https://api.example", "http://proxy.example:3128"),
        ({"HTTP_PROXY": "http://proxy.example"}, "https://api.example", None),
        ({"HTTPS_PROXY": "http://proxy.example", "NO_PROXY": "other,.example"}, "https://api.example", None),
        ({"HTTP_PROXY": "http://proxy.example"}, "http://127.0.0.1:21000", None),
    ],
)
def test_the_usual_variables_choose_a_proxy(monkeypatch, environment, api_base, proxy):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    assert client.proxy_for(api_base) == proxy


async def test_calls_go_through_the_chosen_proxy(provider, monkeypatch):
    async def answer_as_proxy(request):
        return web.json_response({"asked_for": request.raw_path})

    async with RawTestServer(answer_as_proxy) as proxy:
        monkeypatch.setattr(client, "proxy_for", lambda _: str(proxy.make_url("")))
        reply = await send(provider.url)

    assert (reply.body, provider.calls) == ({"asked_for": provider.url + LOOK.path}, [])


async def test_an_error_keeps_its_headers():
    async def fail(_):
        headers = {"stripe-should-retry": "false", "idempotent-replayed": "true", "request-id": "req_1"}
        return web.json_response(ERROR, status=503, headers=headers)

    async with RawTestServer(fail) as server:
        assert await send(f"http://127.0.0.1:{server.port}") == Reply(503, ERROR, True, False, "req_1")


@pytest.mark.parametrize(
    ("reply", "key_spent"),
    [
        (Reply(500, ERROR), True),
        (Reply(500, {}), False),
        (Reply(500, ERROR, should_retry=True), False),
        (Reply(503, ERROR), False),
        (Reply(503, ERROR, should_retry=False), True),
        (Reply(424, ERROR, replayed=True), True),
        (Reply(403, ERROR, should_retry=False), False),
        (Reply(429, ERROR, should_retry=False), False),
    ],
)
def test_a_key_is_spent_when_stripe_has_stored_its_error(reply, key_spent):
    assert errors.no_verdict(reply).key_spent is key_spent


def test_an_error_that_invites_a_retry_is_no_refusal():
    assert errors.is_refusal(Reply(400, ERROR))
    assert not errors.is_refusal(Reply(400, ERROR, should_retry=True))


def test_a_refused_key_is_explained_in_stripes_words_without_the_key():
    reply = Reply(403, {"error": {"message": "The key 'rk_live_51Ab****wXyZ' needs 'rak_charge_write'."}})

    assert errors.no_verdict(reply).cause == "http_403: The key '[key]' needs 'rak_charge_write'."
    assert errors.missing_permissions(reply) == ["charge_write"]
