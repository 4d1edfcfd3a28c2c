"""The real network. It never sends a POST twice, as the work rows own retries, and it follows no redirect."""

import asyncio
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
from ledger.providers.stripe.transport import API_VERSION, FORM, Json, RawReply, RawRequest, Reply, Request, reply_of

API_BASE = "https://api.stripe.com"

_OBJECT_ID = re.compile(r"(?<=^/v1/)((?:checkout/)?+[a-z_]+)/[^/]+")
_is_plain = re.compile(r"[\w.\[\]-]*", re.ASCII).fullmatch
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
        endpoint = request.method + " " + _OBJECT_ID.sub(r"\1/{id}", request.path)
        await self._wait_turn(endpoint)
        if permit and not await permit():
            return Withheld()
        began = time.monotonic()
        raw = await self.forward(_encoded(request), timeout_seconds)
        outcome = raw if isinstance(raw, Unknown) else reply_of(raw)
        result = str(outcome.status) if isinstance(outcome, Reply) else outcome.cause
        PROVIDER_CALL_SECONDS.labels(endpoint, result).observe(time.monotonic() - began)
        return outcome

    async def close(self) -> None:
        await self._session.close()

    async def forward(self, request: RawRequest, timeout_seconds: float) -> RawReply | Unknown:
        address = self._api_base + request.path + (f"?{request.query.decode('latin-1')}" if request.query else "")
        try:
            async with (
                asyncio.timeout(timeout_seconds),
                self._session.request(
                    request.method,
                    URL(address, encoded=True),
                    headers={**request.headers, "authorization": self._authorization},
                    data=request.body or None,
                    allow_redirects=False,
                ) as response,
            ):
                headers = {name.lower(): value for name, value in response.headers.items()}
                return RawReply(response.status, await response.read(), headers)
        except TimeoutError:
            return Unknown("timeout")
        except (aiohttp.ClientError, OSError, ValueError):  # the last if HTTP cannot carry the address or a header
            return Unknown("connection_lost")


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
            yield f"{_quoted(name)}={_quoted(text)}"


def _quoted(text: str) -> str:
    """Nearly all names and values need no quoting, which would cost a twentieth of a worker's time."""
    return text if _is_plain(text) else quote_plus(text, "[]")
