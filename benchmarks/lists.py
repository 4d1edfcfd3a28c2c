"""Times the first page of each list under each filter, and measures the memory that a file of every charge takes.

    python -m benchmarks.lists --charges 1000000 --data-dir /var/tmp/big

A data directory that holds no ledger is filled first, and kept.
"""

import argparse
import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import aiohttp
import uvloop

from benchmarks import shop_year
from benchmarks.big_ledger import prepare
from benchmarks.rig import Rig, running_rig
from projections.lists.kinds import CHARGES, DISPUTES, ORDERS, REFUNDS

MOST_MILLISECONDS = 100
MOST_MEGABYTES = 200

_ROUTES = {"/v1/references": ORDERS, "/v1/charges": CHARGES, "/v1/refunds": REFUNDS, "/v1/disputes": DISPUTES}

Filters = dict[str, str | int]


async def _read(rig: Rig, route: str, filters: Filters) -> Any:
    async with rig.http.get(route, params=filters) as answer:
        return await answer.json()


async def _cases(rig: Rig) -> list[tuple[str, Filters]]:
    """Common values, rare ones and ones that nothing has. Old ones lie far from where a list begins."""
    now = datetime.now(UTC)
    middle, old = ((now - shop_year.YEAR * share).isoformat() for share in (0.5, 0.9))
    yesterday, later = (now - timedelta(days=2)).isoformat(), (now + timedelta(days=1)).isoformat()
    page = await _read(rig, "/v1/refunds", {"to": middle})
    charge = await _read(rig, f"/v1/charges/{page['data'][0]['charge']}", {})
    head, reference = page["position"], charge["reference"]
    shared: list[Filters] = [
        {},
        *({"prefix": prefix} for prefix in ("order-", "order-1", reference[:-3], reference, "none-")),
        *({"customer": customer} for customer in (charge["customer"], "nobody")),
        *({"currency": currency} for currency in ("USD", "JPY", "GBP")),
        *({"min_amount": amount} for amount in (100, 30_000, 100_000, 10**9)),
        *({"max_amount": amount} for amount in (1, 199, 5000)),
        {"min_amount": 1200, "max_amount": 1234},
        {"currency": "ZAR", "min_amount": 100_000},
        *(
            {"by": by, side: at}
            for by in ("created_at", "updated_at")
            for side in ("from", "to")
            for at in (old, later)
        ),
        {"from": old, "to": middle},
        *({"changed_since": position} for position in (0, head // 2, head - 1000, head)),
    ]
    copies: list[Filters] = [{"changed_since": 0, "currency": currency} for currency in ("JPY", "GBP")]
    own: dict[str, list[Filters]] = {
        "/v1/references": [
            *({"prefix": prefix, "state": "unpaid"} for prefix in ("order-", "order-1", reference[:-3])),
            {"prefix": "order-1", "state": "pending"},
            {"prefix": reference[:-3], "changed_since": 0},
            {"prefix": reference[:-3], "state": "unpaid", "totals": "true"},
        ],
        "/v1/charges": [
            {"reference": reference},
            {"q": "29.99"},
            {"status": "failed", "by": "updated_at", "from": yesterday},
        ],
        "/v1/refunds": [
            *copies,
            {"charge": charge["id"]},
            {"actor": "agent-1"},
            {"actor": "nobody"},
            {"totals": "true"},
        ],
        "/v1/disputes": [*copies, {"charge": charge["id"]}, {"totals": "true"}],
    }
    return [
        (route, filters)
        for route, kind in _ROUTES.items()
        for filters in (*shared, *({kind.status_name: status} for status in kind.statuses), *own[route])
    ]


async def _time(rig: Rig, route: str, filters: Filters, rounds: int) -> tuple[float, float]:
    """Prints and returns the median time, and the mean CPU time, which a busy machine distorts less."""
    page, before, times = await _read(rig, route, filters), rig.cpu_seconds(), []
    if page["stale"]:
        raise RuntimeError("the projections are behind")
    for _ in range(rounds):
        began = time.perf_counter()
        await _read(rig, route, filters)
        times.append(1000 * (time.perf_counter() - began))
    after = rig.cpu_seconds()
    median, cpu = statistics.median(times), sum(1000 * (after[n] - before[n]) / rounds for n in ("api", "database"))
    asked = "&".join(f"{name}={str(value)[:28]}" for name, value in filters.items())
    print(f"{median:8.0f}{cpu:8.0f}{len(page['data']):6}  {route}?{asked}", flush=True)
    return median, cpu


async def _download(rig: Rig, file_format: str) -> None:
    began, cpu, lines, size = time.monotonic(), rig.cpu_seconds()["api"], 0, 0
    most = rest = rig.api_megabytes()

    async def watch() -> None:
        """Apart from the reading, since every row is noted before the first byte comes."""
        nonlocal most
        while True:
            most = max(most, rig.api_megabytes())
            await asyncio.sleep(0.02)

    watching = asyncio.create_task(watch())
    async with rig.http.get("/v1/charges", params={"format": file_format}, timeout=aiohttp.ClientTimeout()) as answer:
        async for chunk in answer.content.iter_any():
            lines, size = lines + chunk.count(b"\n"), size + len(chunk)
    watching.cancel()
    if (rows := lines - (file_format == "csv")) != int(answer.headers["Onceledger-Count"]):
        raise RuntimeError("the file is not whole")
    print(
        f"{file_format}: {rows:,} charges, {size / 2**20:,.0f} MB, in {time.monotonic() - began:.0f} s and "
        f"{rig.cpu_seconds()['api'] - cpu:.0f} s of CPU. The API's process grew from {rest:.0f} MB to at most "
        f"{most:.0f} MB, {'within' if most < MOST_MEGABYTES else 'OVER'} {MOST_MEGABYTES}."
    )


async def measure(data_dir: Path, rounds: int, file_formats: list[str]) -> None:
    async with running_rig(data_dir=data_dir) as rig:
        await rig.until_projected()
        if rounds:
            print(f"{'ms':>8}{'CPU ms':>8}{'rows':>6}")
            taken = [await _time(rig, route, filters, rounds) for route, filters in await _cases(rig)]
            for name, figures in zip(("time", "CPU time"), zip(*taken, strict=True), strict=True):
                over = sum(figure > MOST_MILLISECONDS for figure in figures)
                summary = f"median {statistics.median(figures):.0f} ms, slowest {max(figures):.0f}"
                print(f"{len(figures)} first pages by {name}: {summary}, {over} over {MOST_MILLISECONDS}.")
            print("Totals of a whole ledger read every row:")
            for route in ("/v1/references", "/v1/charges"):
                await _time(rig, route, {"totals": "true"}, rounds)
        for file_format in file_formats:
            await _download(rig, file_format)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--charges", type=int, default=1_000_000)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5, help="for each page; 0 leaves the pages out")
    parser.add_argument("--files", nargs="*", choices=("csv", "jsonl"), default=["csv"])
    options = parser.parse_args()
    uvloop.run(measure(prepare(options.data_dir, options.charges), options.rounds, options.files))


if __name__ == "__main__":
    main()
