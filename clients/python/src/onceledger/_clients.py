"""The two clients. They hold no logic: each only carries out the steps of the same functions."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self

import httpx

from onceledger import _charges, _lists, _orders, _paying, _webhooks
from onceledger._calls import Call, Reply, Request, Result, Steps
from onceledger._lists import Item, Listing

Arguments = ParamSpec("Arguments")

_TIMEOUT_SECONDS = 20


def _blocking(
    operation: Callable[Concatenate[Call, Arguments], Steps[Result]],
) -> Callable[Concatenate["Ledger", Arguments], Result]:
    @wraps(operation)
    def method(self: "Ledger", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._run(lambda call: operation(call, *args, **kwargs))

    return method


def _awaitable(
    operation: Callable[Concatenate[Call, Arguments], Steps[Result]],
) -> Callable[Concatenate["AsyncLedger", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(operation)
    async def method(self: "AsyncLedger", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await self._run(lambda call: operation(call, *args, **kwargs))

    return method


def _iterated(
    listing: Callable[Arguments, Listing[Item]],
) -> Callable[Concatenate["Ledger", Arguments], Iterator[Item]]:
    @wraps(listing)
    def method(self: "Ledger", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Iterator[Item]:
        return self._each(listing(*args, **kwargs))

    return method


def _async_iterated(
    listing: Callable[Arguments, Listing[Item]],
) -> Callable[Concatenate["AsyncLedger", Arguments], AsyncIterator[Item]]:
    @wraps(listing)
    def method(self: "AsyncLedger", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AsyncIterator[Item]:
        return self._each(listing(*args, **kwargs))

    return method


def _connection(url: str, api_key: str) -> dict[str, Any]:
    """Checked here, as either fault would look like a ledger that is away, and httpx's error would quote the key."""
    if httpx.URL(url).scheme not in ("http", "https"):
        raise ValueError("The ledger's URL must begin with http:// or https://.")
    if not (key := api_key.strip()) or not (key.isascii() and key.isprintable()):
        raise ValueError("The API key is empty, or holds characters that no key has.")
    return {"base_url": url, "headers": {"Authorization": f"Bearer {key}"}}


class Ledger:
    """A ledger's client, which threads may share. A call waits and retries for `timeout` seconds."""

    def __init__(
        self, url: str, api_key: str, *, timeout: float = _TIMEOUT_SECONDS, transport: httpx.BaseTransport | None = None
    ) -> None:
        self._http = httpx.Client(**_connection(url, api_key), transport=transport)
        self._timeout_seconds = timeout

    pay = _blocking(_paying.pay)
    check = _blocking(_orders.check)
    order = _blocking(_orders.order)
    order_from_webhook = _blocking(_webhooks.order_from_webhook)
    capture = _blocking(_charges.capture)
    cancel = _blocking(_charges.cancel)
    refresh = _blocking(_charges.refresh)
    refund = _blocking(_charges.refund)
    orders = _iterated(_lists.orders)
    charges = _iterated(_lists.charges)
    refunds = _iterated(_lists.refunds)
    disputes = _iterated(_lists.disputes)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _each(self, rest: Listing[Item] | None) -> Iterator[Item]:
        while rest:
            items, rest = self._run(partial(_lists.next_page, rest))
            yield from items

    def _run(self, begin: Callable[[Call], Steps[Result]]) -> Result:
        steps = begin(Call(self._timeout_seconds))
        reply: Reply = None
        try:
            while True:
                reply = self._take(steps.send(reply))
        except StopIteration as end:
            result: Result = end.value
            return result

    def _take(self, step: Request | float) -> Reply:
        if not isinstance(step, Request):
            time.sleep(step)
            return None
        try:
            return self._http.request(step.method, step.url, **step.options)
        except httpx.RequestError as error:
            return error


class AsyncLedger:
    """`Ledger` for asyncio."""

    def __init__(
        self,
        url: str,
        api_key: str,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._http = httpx.AsyncClient(**_connection(url, api_key), transport=transport)
        self._timeout_seconds = timeout

    pay = _awaitable(_paying.pay)
    check = _awaitable(_orders.check)
    order = _awaitable(_orders.order)
    order_from_webhook = _awaitable(_webhooks.order_from_webhook)
    capture = _awaitable(_charges.capture)
    cancel = _awaitable(_charges.cancel)
    refresh = _awaitable(_charges.refresh)
    refund = _awaitable(_charges.refund)
    orders = _async_iterated(_lists.orders)
    charges = _async_iterated(_lists.charges)
    refunds = _async_iterated(_lists.refunds)
    disputes = _async_iterated(_lists.disputes)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _each(self, rest: Listing[Item] | None) -> AsyncIterator[Item]:
        while rest:
            items, rest = await self._run(partial(_lists.next_page, rest))
            for item in items:
                yield item

    async def _run(self, begin: Callable[[Call], Steps[Result]]) -> Result:
        steps = begin(Call(self._timeout_seconds))
        reply: Reply = None
        try:
            while True:
                reply = await self._take(steps.send(reply))
        except StopIteration as end:
            result: Result = end.value
            return result

    async def _take(self, step: Request | float) -> Reply:
        if not isinstance(step, Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.request(step.method, step.url, **step.options)
        except httpx.RequestError as error:
            return error
