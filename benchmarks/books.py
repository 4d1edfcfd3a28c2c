"""Times the books' reports over HTTP on two ledgers, one ten times the other, and watches the journal's memory.

The targets: about 100 ms on a million charges, at most twice the time on the smaller ledger, and flat memory.
"""

import argparse
import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import uvloop

from benchmarks.big_ledger import small_and_large
from benchmarks.rig import Rig, running_rig

_ROUNDS = 15


def requests() -> dict[str, str]:
    """The zone's midnight and the cut fall inside a day and a block, which is the slow case."""
    past = datetime.now(UTC) - timedelta(days=70)
    month = f"month={past - timedelta(days=31):%Y-%m}&timezone=Africa/Johannesburg"
    cut = f"as_of={past:%Y-%m-%d}T13:30:00Z"
    return {
        "balances": "/v1/balances",
        "balances as of a date": f"/v1/balances?{cut}",
        "statement, all time": "/v1/statement",
        "statement, a month": f"/v1/statement?{month}",
        "statement, a month, as of a date": f"/v1/statement?{month}&{cut}",
        "postings, all time": "/v1/postings",
        "postings, a month": f"/v1/postings?{month}",
        "postings, a month's charges in USD": f"/v1/postings?{month}&line=charges&currency=USD",
        "postings, disputes in JPY": "/v1/postings?line=disputes&currency=JPY",
        "postings, a month's opening": f"/v1/postings?{month}&line=opening",
        "postings, a month's late line": f"/v1/postings?{month}&line=late",
    }


async def median_ms(rig: Rig, path: str) -> float:
    times = []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        async with rig.http.get(path) as answer:
            await answer.read()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


async def journal(rig: Rig, by: str) -> dict[str, float]:
    peak = rig.megabytes()

    async def watch() -> None:
        nonlocal peak
        while True:
            await asyncio.sleep(0.5)
            peak = max(peak, rig.megabytes())

    watching, began, lines = asyncio.create_task(watch()), time.perf_counter(), 0
    async with rig.http.get(f"/v1/journal?by={by}") as answer:
        async for chunk in answer.content.iter_any():
            lines += chunk.count(b"\n")
    seconds = time.perf_counter() - began
    watching.cancel()
    name = f"a year's journal by {by}"
    return {f"{name}, lines": lines, f"{name}, s": seconds, f"{name}, service's peak MB": max(peak, rig.megabytes())}


async def measure(data_dir: Path) -> dict[str, float]:
    async with running_rig(data_dir=data_dir) as rig:
        figures = {f"{name}, ms": await median_ms(rig, path) for name, path in requests().items()}
        return figures | await journal(rig, "day") | await journal(rig, "posting")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--charges", type=int, default=1_000_000, help="of the larger ledger")
    parser.add_argument("--ledgers", type=Path, help="a folder that keeps the two ledgers for the next run")
    options = parser.parse_args()
    with small_and_large(options.charges, options.ledgers) as ledgers:
        small, large = (uvloop.run(measure(data_dir)) for data_dir in ledgers.values())
    sizes = list(ledgers)
    print(f"{'charges':<50}{sizes[0]:>12,}{sizes[1]:>14,}{'ratio':>8}")
    for name in small:
        print(f"{name:<50}{small[name]:>12,.1f}{large[name]:>14,.1f}{large[name] / small[name]:>8.2f}")


if __name__ == "__main__":
    main()
