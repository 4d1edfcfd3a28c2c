"""The real network, through the `stripe` package. It never retries: the work rows own that."""

import asyncio
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import stripe
from stripe import _api_requestor

from ledger.metrics import PROVIDER_CALL_SECONDS
from ledger.providers.interface import Permit, Unknown, Withheld
from ledger.providers.stripe.transport import API_VERSION, Json, Reply, Request

_OBJECT_ID = re.compile(r"(?<=^/v1/)([a-z_]+)/[^/]+")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")

# The package formats every request and answer for its log, heard or not. That costs a tenth of a worker's time, and
# with STRIPE_LOG set it would print client secrets and addresses. It has no switch for this.
vars(_api_requestor).update(dict.fromkeys(("log_info", "log_debug"), lambda *_, **__: None))


class StripeTransport:
    def __init__(self, api_key: str, api_base: str | None, wait_turn: Callable[[str], Awaitable[None]]) -> None:
        stripe.enable_telemetry = False
        trusted = ssl.create_default_context(cafile=stripe.ca_bundle_path)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusted), cookie_jar=aiohttp.DummyCookieJar()
        )
        self._client = stripe.StripeClient(
            api_key,
            stripe_version=API_VERSION,
            base_addresses={"api": api_base} if api_base else None,
            max_network_retries=0,
            http_client=stripe.AIOHTTPClient(
                timeout=None, session=self._session, proxy=proxy_for(api_base or stripe.DEFAULT_API_BASE)
            ),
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
        outcome = await self._exchange(request, timeout_seconds)
        result = str(outcome.status) if isinstance(outcome, Reply) else outcome.cause
        PROVIDER_CALL_SECONDS.labels(endpoint, result).observe(time.monotonic() - began)
        return outcome

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(self, request: Request, timeout_seconds: float) -> Reply | Unknown:
        options = {"idempotency_key": request.key} if request.key else {}
        try:
            async with asyncio.timeout(timeout_seconds):
                answer = await self._client.raw_request_async(request.method, request.path, **request.params, **options)
        except TimeoutError:
            return Unknown("timeout")
        except (stripe.APIConnectionError, aiohttp.ClientError):
            return Unknown("connection_lost")
        except stripe.StripeError as error:
            if not error.http_status or error.http_status < 400:
                return Unknown("unreadable_answer")
            return _reply(
                error.http_status, error.json_body if isinstance(error.json_body, dict) else {}, error.headers
            )
        except (AttributeError, TypeError, ValueError):  # the package met JSON of a shape that it did not expect
            return Unknown("unreadable_answer")
        if not isinstance(answer.data, dict):
            return Unknown("unreadable_answer")
        return _reply(answer.code, answer.data, answer.headers)


def proxy_for(api_base: str) -> str | None:
    """By HTTPS_PROXY and NO_PROXY. aiohttp's `trust_env` would look them up on a thread for each call."""
    address = urlsplit(api_base)
    proxy = getproxies().get(address.scheme)
    if not proxy or _LOOPBACK.fullmatch(address.hostname or "") or proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _reply(status: int, body: Json, headers: Mapping[str, str] | None) -> Reply:
    header = (headers or {}).get
    should_retry = {"true": True, "false": False}.get(header("Stripe-Should-Retry") or "")
    return Reply(status, body, header("Idempotent-Replayed") == "true", should_retry, header("Request-Id"))
