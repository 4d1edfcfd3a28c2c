"""What the guard adds to a call: `python -m benchmarks.guard --help`."""

import asyncio
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable
from typing import Annotated, Any

import aiohttp
import typer
import uvloop

from benchmarks.rig import Rig, free_port, running_rig

_WARM_UP = 20
_CONFIRM = {"payment_method": "pm_card_visa", "off_session": "true"}


def main(
    rounds: int = 300,
    pause: Annotated[float, typer.Option(help="Seconds before each call, in which the service goes idle.")] = 0.01,
) -> None:
    """One call at a time, in turns straight at an instant provider and through the guard."""

    async def run() -> None:
        port = free_port()
        async with (
            running_rig(GUARD="enforce", GUARD_PORT=str(port)) as rig,
            aiohttp.ClientSession(rig.provider.url, raise_for_status=True) as direct,
            aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=rig.http.headers, raise_for_status=True) as guard,
        ):
            await _measure(rig, direct, guard, _WARM_UP, pause)
            seconds = await _measure(rig, direct, guard, rounds, pause)
        for call in ("charge", "read"):
            without, through = seconds[f"direct {call}"], seconds[f"guarded {call}"]
            added = [slower - faster for faster, slower in zip(without, through, strict=True)]
            print(f"A {call}: direct {_spread(without)}; through the guard {_spread(through)}; added {_spread(added)}")

    uvloop.run(run())


async def _measure(
    rig: Rig, direct: aiohttp.ClientSession, guard: aiohttp.ClientSession, rounds: int, pause: float
) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = defaultdict(list)

    async def timed(name: str, call: Awaitable[Any]) -> Any:
        await asyncio.sleep(pause)
        began = time.perf_counter()
        intent = await call
        seconds[name].append(time.perf_counter() - began)
        if intent["status"] != "succeeded":
            raise RuntimeError(f"the {name} gave an intent that is {intent['status']}")
        return intent

    async def create_and_confirm(terms: dict[str, str]) -> Any:
        """The two calls that the guard makes for one."""
        intent = await _post(direct, "/v1/payment_intents", terms)
        return await _post(direct, f"/v1/payment_intents/{intent['id']}/confirm", _CONFIRM)

    charged = rig.provider.charged
    for _ in range(rounds):
        order = rig.order()
        terms = {"amount": str(order["amount"]), "currency": "zar", "metadata[order_id]": order["reference"]}
        await timed("direct charge", create_and_confirm(terms))
        paid = await timed(
            "guarded charge", _post(guard, "/v1/payment_intents", terms | _CONFIRM | {"confirm": "true"})
        )
        await timed("direct read", _get(direct, f"/v1/payment_intents/{paid['id']}"))
        await timed("guarded read", _get(guard, f"/v1/payment_intents/{paid['id']}"))
    if rig.provider.charged - charged != 2 * rounds:
        raise RuntimeError("the provider did not charge once for each call")
    return seconds


async def _post(http: aiohttp.ClientSession, path: str, form: dict[str, str]) -> Any:
    # Stripe's libraries give each POST a key, which the guard must then store.
    async with http.post(path, data=form, headers={"Idempotency-Key": os.urandom(16).hex()}) as answer:
        return await answer.json()


async def _get(http: aiohttp.ClientSession, path: str) -> Any:
    async with http.get(path) as answer:
        return await answer.json()


def _spread(seconds: list[float]) -> str:
    percentiles = statistics.quantiles(seconds, n=100)
    return f"{1000 * percentiles[49]:.1f} ms (95th percentile {1000 * percentiles[94]:.1f})"


if __name__ == "__main__":
    typer.run(main)
