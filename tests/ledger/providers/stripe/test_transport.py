"""The way to Stripe and back: what is sent, proxies, and what each kind of answer comes to."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest
import stripe
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from ledger.providers.interface import Unknown, Withheld
from ledger.providers.stripe import client, errors
from ledger.providers.stripe.transport import API_VERSION, Reply, Request

LOOK = Request("GET", "/v1/payment_intents/pi_1", {})
ERROR = {"error": {"type": "api_error", "message": "No."}}
REFUND = Request("POST", "/v1/refunds", {"charge": "ch_1"}, "key-1")
AWKWARD = "a+b c&d=e/f?g#h%5B[i]~*'\"\n\N{EURO SIGN}\N{GRINNING FACE}"


async def send(api_base, request=LOOK, timeout_seconds=30, permit=None):
    transport = client.StripeTransport("sk_test_1", api_base, lambda _: asyncio.sleep(0))
    try:
        return await transport.send(request, timeout_seconds, permit)
    finally:
        await transport.close()


@asynccontextmanager
async def serving(answer=lambda _: web.json_response({})):
    """Its address, and the requests that it gets, each with its body."""
    got = []

    async def handle(request):
        got.append((request, await request.read()))
        return answer(request)

    async with RawTestServer(handle) as server:
        yield f"http://127.0.0.1:{server.port}", got


@pytest.mark.parametrize(
    "call",
    [
        LOOK,
        Request("GET", "/v1/charges/ch_a%2Fb%20c", {"expand": ["latest_charge", "data.source"]}),
        Request("GET", "/v1/refunds", {"created": {"gte": 0, "lt": 5}, "charge": AWKWARD, "source": None}),
        Request("POST", "/v1/payment_intents/pi_1/cancel", {}, "key-1"),
        Request("POST", "/v1/payment_intents", {"description": AWKWARD, "metadata": {AWKWARD: AWKWARD, "a": ""}}, "k"),
        Request("POST", "/v1/payment_intents", {"amount": 1, "on": {"yes": True, "no": False}, "none": {}}, "k"),
        Request("POST", "/v1/payment_intents", {"items": [{"a": {"b": 1}}, {"a": [2, "True"]}], "none": []}, "k"),
    ],
)
async def test_a_call_is_sent_as_stripes_own_package_sends_it(call):
    def sent(request, body):
        # The others say which library is calling.
        headers = {name.lower(): value for name, value in request.headers.items() if "user-agent" not in name.lower()}
        return request.method, request.rel_url.raw_path, list(request.query.items()), headers, body

    async with serving() as (address, got):
        await send(address, call)
        http = stripe.AIOHTTPClient()
        theirs = stripe.StripeClient(
            "sk_test_1", stripe_version=API_VERSION, base_addresses={"api": address}, http_client=http
        )
        await theirs.raw_request_async(call.method, call.path, **call.params, idempotency_key=call.key)
        await http.close_async()

    assert sent(*got[0]) == sent(*got[1])


async def test_a_post_is_not_sent_again_when_its_connection_is_lost():
    def hang_up_on_posts(request):
        if request.method == "POST":
            request.transport.abort()
        return web.json_response({})

    async with serving(hang_up_on_posts) as (address, got):
        transport = client.StripeTransport("sk_test_1", address, lambda _: asyncio.sleep(0))
        await transport.send(LOOK, 30)  # a connection that was kept open is the one that clients try again on
        outcome = await transport.send(REFUND, 30)
        await transport.close()

    assert (outcome, [request.method for request, _ in got]) == (Unknown("connection_lost"), ["GET", "POST"])


@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_not_followed(status):
    async with serving(lambda _: web.json_response({}, status=status, headers={"Location": "/x"})) as (address, got):
        assert (await send(address, REFUND), len(got)) == (Unknown("unreadable_answer"), 1)


async def test_nothing_is_sent_without_the_permit():
    async with serving() as (address, got):
        assert (await send(address, REFUND, permit=lambda: asyncio.sleep(0, False)), got) == (Withheld(), [])


async def test_an_answer_that_stalls_half_way_times_out():
    async def stall(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b"{")
        await over.wait()
        return response

    over = asyncio.Event()
    async with RawTestServer(stall) as server:
        outcome = await send(f"http://127.0.0.1:{server.port}", REFUND, 0.05)
        over.set()

    assert outcome == Unknown("timeout")


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (200, b"<html>", Unknown("unreadable_answer")),
        (200, b"[]", Unknown("unreadable_answer")),
        (200, b"", Unknown("unreadable_answer")),
        (200, b'{"description": "\\ud83d"}', Reply(200, {"description": "\ud83d"})),
        (502, b"\xff<html>", Reply(502, {})),
    ],
)
async def test_only_a_json_object_is_an_answer_but_any_error_keeps_its_status(status, body, outcome):
    async with serving(lambda _: web.Response(status=status, body=body)) as (address, _):
        assert await send(address) == outcome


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


async def test_a_proxy_is_not_shown_the_key_of_an_encrypted_call(monkeypatch):
    async with serving(lambda _: web.Response(status=403)) as (address, got):
        monkeypatch.setattr(client, "proxy_for", lambda _: address)
        outcome = await send(address.replace("http:", "https:"))

    ((request, _),) = got
    assert (outcome, request.method) == (Unknown("connection_lost"), "CONNECT")
    assert "sk_test_1" not in str(request.raw_headers)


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
