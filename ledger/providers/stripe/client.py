"""The real network. It never sends a POST twice, as the work rows own retries, and it follows no redirect."""

import asyncio
import json
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from urllib.parse import quote_plus, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from ledger.metrics import PROVIDER_CALL_SECONDS
from ledger.providers.interface import Permit, Unknown, Withheld
from ledger.providers.stripe.transport import API_VERSION, Json, Reply, Request

API_BASE = "https://api.stripe.com"

_OBJECT_ID = re.compile(r"(?<=^/v1/)([a-z_]+)/[^/]+")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_SHOULD_RETRY = {"true": True, "false": False}


class StripeTransport:
    def __init__(self, api_key: str, api_base: str | None, wait_turn: Callable[[str], Awaitable[None]]) -> None:
        self._api_base = str(URL(api_base or API_BASE)).rstrip("/")
        # Sent with each call, because aiohttp shows a session's own headers to the proxy.
        self._headers = {
            "Authorization": f"Bearer {api_key}",
            "Stripe-Version": API_VERSION,
            "User-Agent": "Onceledger",
        }
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=certifi.where())),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(self._api_base),
            timeout=aiohttp.ClientTimeout(),  # each call brings its own
        )
        self._wait_turn = wait_turn

    async def send(
        self, request: Request, timeout_seconds: float, permit: Permit | None = None
    ) -> Reply | Unknown | Withheld:
        endpoint = request.method + " " + _OBJECT_ID.sub(r"\1/{id}", request.path)
        await self._wait_turn(endpoint)
        if permit and not await permit():
            return Withheld()
        began = time.monotonic()
        outcome: Reply | Unknown
        try:
            async with asyncio.timeout(timeout_seconds):
                outcome = await self._exchange(request)
        except TimeoutError:
            outcome = Unknown("timeout")
        except (aiohttp.ClientError, OSError, ValueError):  # the last if HTTP cannot carry the address or a header
            outcome = Unknown("connection_lost")
        result = str(outcome.status) if isinstance(outcome, Reply) else outcome.cause
        PROVIDER_CALL_SECONDS.labels(endpoint, result).observe(time.monotonic() - began)
        return outcome

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(self, request: Request) -> Reply | Unknown:
        address, headers, body = self._api_base + request.path, self._headers.copy(), None
        form = "&".join(_form_fields(request.params))
        if request.method == "POST":
            headers["Content-Type"], body = "application/x-www-form-urlencoded", form.encode()
        elif form:
            address += "?" + form.replace("[", "%5B").replace("]", "%5D")
        if request.key:
            headers["Idempotency-Key"] = request.key
        async with self._session.request(
            request.method, URL(address, encoded=True), headers=headers, data=body, allow_redirects=False
        ) as response:
            answer = _json_object(await response.read())
        # An error's status and headers count even when a gateway wrote its body.
        if response.status < 400 and (answer is None or response.status >= 300):
            return Unknown("unreadable_answer")
        return Reply(
            response.status,
            answer or {},
            replayed=response.headers.get("Idempotent-Replayed") == "true",
            should_retry=_SHOULD_RETRY.get(response.headers.get("Stripe-Should-Retry", "")),
            request_id=response.headers.get("Request-Id"),
        )


def proxy_for(api_base: str) -> str | None:
    """By HTTPS_PROXY and NO_PROXY. aiohttp's `trust_env` would look them up on a thread for each call."""
    address = urlsplit(api_base)
    proxy = getproxies().get(address.scheme)
    if not proxy or _LOOPBACK.fullmatch(address.hostname or "") or proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _form_fields(params: Json, outer: str = "") -> Iterator[str]:
    """Stripe's form encoding: `metadata[a]=b` and `expand[0]=c`."""
    for inner, value in params.items():
        name = f"{outer}[{inner}]" if outer else inner
        if isinstance(value, dict):
            yield from _form_fields(value, name)
        elif isinstance(value, list | tuple):
            yield from _form_fields({str(place): item for place, item in enumerate(value)}, name)
        elif value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            yield f"{quote_plus(name, '[]')}={quote_plus(text, '[]')}"


def _json_object(body: bytes) -> Json | None:
    try:
        found = json.loads(body)  # orjson would refuse a whole answer for half an emoji in a description
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
