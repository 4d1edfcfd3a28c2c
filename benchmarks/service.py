"""The running service: `python -m benchmarks.service --help`."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from benchmarks.rig import Rig, running_rig

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

_CLIENTS = 128
_MOST_UNSETTLED = 3000
_BATCH = 1000


@app.command()
def settle(
    seconds: float = 20,
    latency: Annotated[float, typer.Option(help="Seconds that each provider call takes.")] = 0,
    data_dir: Annotated[Path | None, typer.Option(help="A ledger to add to, in place of an empty one.")] = None,
) -> None:
    """Charges settled a second, from the first POST until the projections show the last."""

    async def measure(rig: Rig) -> None:
        await _flow(rig, 2)
        cpu, disk, began = rig.cpu_seconds(), rig.disk_bytes(), time.monotonic()
        charges = await _flow(rig, seconds)
        print(f"{charges / (time.monotonic() - began):,.0f} charges settled a second ({charges:,} in all)")
        print(_cpu_each(cpu, rig.cpu_seconds(), charges))
        print(f"{(rig.disk_bytes() - disk) / charges:,.0f} bytes of disk each; {rig.megabytes():.0f} MB of memory")

    _on_rig(measure, latency, data_dir)


@app.command()
def idle(seconds: float = 30) -> None:
    """CPU with nothing to do, and how long a lone charge takes."""

    async def measure(rig: Rig) -> None:
        await asyncio.sleep(12)  # the polling that follows any activity dies down
        cpu = rig.cpu_seconds()
        await asyncio.sleep(seconds)
        shares = {name: (used - cpu[name]) / seconds for name, used in rig.cpu_seconds().items()}
        print(f"Idle: {sum(shares.values()):.1%} of a core:", ", ".join(f"{n} {s:.1%}" for n, s in shares.items()))
        waits = []
        for _ in range(30):
            await asyncio.sleep(0.7)
            waits.append(await rig.checkout_seconds())
        print(f"A lone charge: {_spread(waits)}")

    _on_rig(measure)


@app.command()
def accept(
    seconds: float = 6,
    rounds: int = 5,
    single_clients: Annotated[int, typer.Option(help="The default fills two cores.")] = _CLIENTS,
    batch_clients: Annotated[int, typer.Option(help="The default fills two cores.")] = 4,
) -> None:
    """Charges accepted a second, singly and in batches, with processing paused."""

    async def rate(rig: Rig, label: str, size: int, clients: int, post: Callable[[], Awaitable[object]]) -> float:
        cpu, began = rig.cpu_seconds(), time.monotonic()
        charges = size * await _repeat(post, clients, seconds)
        accepted = charges / (time.monotonic() - began)
        await rig.until_projected()
        print(f"{label}: {accepted:,.0f} accepted a second; {_cpu_each(cpu, rig.cpu_seconds(), charges)}")
        return accepted

    async def measure(rig: Rig) -> None:
        await rig.post("/v1/processing/pause", {"reason": "benchmark"})
        singly, batched = [], []
        for _ in range(rounds):  # in turns, so that a machine whose speed drifts favours neither
            singly.append(await rate(rig, "Singly", 1, single_clients, lambda: rig.post("/v1/charges", rig.order())))
            batched.append(await rate(rig, "In batches", _BATCH, batch_clients, lambda: rig.post_batch(_BATCH)))
        one, many = statistics.median(singly), statistics.median(batched)
        print(f"Medians: {one:,.0f} singly and {many:,.0f} in batches, which is {many / one:.1f} times as fast")

    _on_rig(measure)


@app.command()
def backlog(charges: int = 100_000) -> None:
    """Draining what piled up in a pause, with checkouts arriving meanwhile."""

    async def measure(rig: Rig) -> None:
        await rig.post("/v1/processing/pause", {"reason": "benchmark"})
        for _ in range(charges // _BATCH):
            await rig.post_batch(_BATCH)
        await rig.post("/v1/processing/resume", {"reason": "benchmark"})
        began, before, waits, memory = time.monotonic(), rig.provider.charged, [], []
        while rig.provider.charged - before - len(waits) < charges:
            await asyncio.sleep(1)
            waits.append(await rig.checkout_seconds())
            memory.append(rig.megabytes())
        await rig.until_settled(before + charges + len(waits))
        print(f"{charges:,} drained at {charges / (time.monotonic() - began):,.0f} a second")
        print(f"Memory: {memory[len(memory) // 10]:.0f} MB a tenth of the way in, {max(memory):.0f} MB at most")
        print(f"A checkout meanwhile: {_spread(waits)}")

    _on_rig(measure)


def _on_rig(measure: Callable[[Rig], Awaitable[None]], latency: float = 0, data_dir: Path | None = None) -> None:
    async def run() -> None:
        async with running_rig(latency, data_dir) as rig:
            await measure(rig)

    uvloop.run(run())


async def _flow(rig: Rig, seconds: float) -> int:
    before, posted = rig.provider.charged, 0

    async def place() -> None:
        nonlocal posted
        while posted - (rig.provider.charged - before) > _MOST_UNSETTLED:
            await asyncio.sleep(0.05)
        posted += 1
        await rig.post("/v1/charges", rig.order())

    await _repeat(place, _CLIENTS, seconds)
    await rig.until_settled(before + posted)
    return posted


async def _repeat(call: Callable[[], Awaitable[object]], clients: int, seconds: float) -> int:
    began, calls = time.monotonic(), 0

    async def client() -> None:
        nonlocal calls
        while time.monotonic() - began < seconds:
            await call()
            calls += 1

    await asyncio.gather(*(client() for _ in range(clients)))
    return calls


def _cpu_each(before: dict[str, float], after: dict[str, float], charges: int) -> str:
    each = {name: 1000 * (after[name] - before[name]) / charges for name in before}
    return f"{sum(each.values()):.2f} ms of CPU each ({', '.join(f'{name} {ms:.2f}' for name, ms in each.items())})"


def _spread(seconds: list[float]) -> str:
    return f"median {1000 * statistics.median(seconds):.0f} ms, slowest {1000 * max(seconds):.0f} ms of {len(seconds)}"


if __name__ == "__main__":
    app()
