"""Throughput as workers are added on Redis: `python -m benchmarks.workers --help`. Needs `redis-server`.

A charge is two calls, so a worker can settle at most concurrency / (2 * latency) a second. The defaults keep that
far below what the cores could do, so that the figures show how work is spread and not how fast it is done.
"""

import asyncio
import time
from contextlib import AsyncExitStack
from typing import Annotated

import typer
import uvloop

from benchmarks.rig import Rig, running_rig
from tests.support.servers import Redis
from tests.support.waiting import eventually

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

_BATCH = 500


@app.command()
def main(
    workers: Annotated[int, typer.Option(min=1, help="Measures with 1, 2, 4... up to this many.")] = 4,
    seconds: Annotated[float, typer.Option(help="For each measurement.")] = 20,
    concurrency: Annotated[int, typer.Option(help="Payments that one worker handles at once.")] = 32,
    latency: Annotated[float, typer.Option(min=0.01, help="Seconds that each provider call takes.")] = 0.3,
) -> None:
    """Drains a backlog through a slow provider, with more and more workers."""
    if not Redis.program:
        raise SystemExit("Install redis-server first.")
    counts = sorted({min(2**power, workers) for power in range(workers.bit_length() + 1)})
    uvloop.run(_measure(counts, seconds, concurrency, latency))


async def _measure(counts: list[int], seconds: float, concurrency: int, latency: float) -> None:
    async with AsyncExitStack() as running:
        await (broker := Redis()).start()
        running.push_async_callback(broker.kill)
        rig = await running.enter_async_context(
            running_rig(latency, BROKER_URL=broker.url, CONCURRENCY=str(concurrency))
        )
        print(f"Concurrency {concurrency} a worker, {latency} s a call")
        print("workers  charges/s  times one worker  share of the ceiling")
        rates, posted = [], 0
        for count in counts:
            while (started := _workers_on(broker)) < count:
                await running.enter_async_context(rig.another_worker())
                await eventually(lambda started=started: _workers_on(broker) > started)
            ceiling = count * concurrency / (2 * latency)
            while posted - rig.provider.charged < ceiling * (seconds + 5):
                await rig.post_batch(_BATCH)
                posted += _BATCH
            rates.append(rate := await _charges_a_second(rig, seconds))
            print(f"{count:7}  {rate:9.0f}  {rate / rates[0]:16.2f}  {rate / ceiling:20.0%}", flush=True)


async def _charges_a_second(rig: Rig, seconds: float) -> float:
    await asyncio.sleep(2)
    began, before = time.monotonic(), rig.provider.charged
    await asyncio.sleep(seconds)
    return (rig.provider.charged - before) / (time.monotonic() - began)


def _workers_on(broker: Redis) -> int:
    return sum(broker.ask("ZCARD", key) for key in broker.ask("KEYS", "*:__heartbeats__"))


if __name__ == "__main__":
    app()
