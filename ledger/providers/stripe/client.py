"""The real network. It never sends a POST twice, as the work rows own retries, and it follows no redirect."""

import asyncio
import re
import ssl
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote_plus, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from ledger.metrics import PROVIDER_CALL_SECONDS
from ledger.providers.interface import Permit, Unknown, Withheld
from ledger.providers.stripe.transport import API_VERSION, FORM, Json, RawReply, RawRequest, Reply, Request, reply_of

API_BASE = "https://api.stripe.com"

_is_plain = re.compile(r"[\w.\[\]-]*=[\w.-]*", re.ASCII).fullmatch
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class StripeTransport:
    def __init__(self, api_key: str, api_base: str | None, wait_turn: Callable[[str], Awaitable[None]]) -> None:
        self._api_base = str(URL(api_base or API_BASE)).rstrip("/")
        # Sent with each call, because aiohttp shows a session's own headers to the proxy.
        self._authorization = f"Bearer {api_key}"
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
        endpoint = _endpoint(request)
        await self._wait_turn(endpoint)
        if permit and not await permit():
            return Withheld()
        began = time.monotonic()
        raw = await self._exchange(_encoded(request), timeout_seconds)
        outcome = raw if isinstance(raw, Unknown) else reply_of(raw)
        result = str(outcome.status) if isinstance(outcome, Reply) else outcome.cause
        PROVIDER_CALL_SECONDS.labels(endpoint, result).observe(time.monotonic() - began)
        return outcome

    async def close(self) -> None:
        await self._session.close()

    async def forward(self, request: RawRequest, timeout_seconds: float) -> RawReply | Unknown:
        raw = await self._exchange(request, timeout_seconds)
        if isinstance(raw, Unknown):
            return raw
        return raw._replace(headers={name.lower(): value for name, value in raw.headers.items()})

    async def _exchange(self, request: RawRequest, timeout_seconds: float) -> RawReply | Unknown:
        address = self._api_base + request.path + (f"?{request.query.decode('latin-1')}" if request.query else "")
        try:
            async with asyncio.timeout(timeout_seconds):
                response = await self._session.request(
                    request.method,
                    URL(address, encoded=True),
                    headers={**request.headers, "authorization": self._authorization},
                    data=request.body or None,
                    allow_redirects=False,
                )
                return RawReply(response.status, await response.read(), response.headers)
        except TimeoutError:
            return Unknown("timeout")
        except (aiohttp.ClientError, OSError, ValueError):  # the last if HTTP cannot carry the address or a header
            return Unknown("connection_lost")


def _endpoint(request: Request) -> str:
    """Such as `POST /v1/payment_intents/{id}/confirm`."""
    parts = request.path.split("/")
    id_place = 4 if parts[2] == "checkout" else 3
    if len(parts) > id_place:
        parts[id_place] = "{id}"
    return f"{request.method} {'/'.join(parts)}"


def _encoded(request: Request) -> RawRequest:
    headers = {"stripe-version": API_VERSION, "user-agent": "Onceledger"}
    if request.key:
        headers["idempotency-key"] = request.key
    form = "&".join(_form_fields(request.params))
    if request.method == "POST":
        return RawRequest("POST", request.path, b"", form.encode(), headers | {"content-type": FORM})
    return RawRequest(request.method, request.path, form.replace("[", "%5B").replace("]", "%5D").encode(), b"", headers)


def proxy_for(api_base: str) -> str | None:
    """By HTTPS_PROXY and NO_PROXY. aiohttp's `trust_env` would look them up on a thread for each call."""
    address = urlsplit(api_base)
    proxy = getproxies().get(address.scheme)
    if not proxy or _LOOPBACK.fullmatch(address.hostname or "") or proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _form_fields(params: Json, outer: str = "") -> list[str]:
    """Stripe's form encoding: `metadata[a]=b` and `expand[0]=c`."""
    fields = []
    for inner, value in params.items():
        name = f"{outer}[{inner}]" if outer else inner
        if isinstance(value, (list, tuple)):
            value = {str(place): item for place, item in enumerate(value)}
        if isinstance(value, dict):
            fields += _form_fields(value, name)
        elif value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            field = f"{name}={text}"
            # Few need quoting, which takes five times as long as this check.
            fields.append(field if _is_plain(field) else f"{quote_plus(name, '[]')}={quote_plus(text, '[]')}")
    return fields
