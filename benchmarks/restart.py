"""How long a ledger sends nothing after an ordinary restart of its database, at rest and under load.

The time runs from the moment that the server takes connections again until the hold has ended.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import psycopg
import uvloop

from benchmarks.rig import Rig, running_rig
from ledger.controls.rules import CONTROLS_STREAM
from ledger.embedded.programs import run
from ledger.embedded.server import EmbeddedPostgres

_TRADE_SECONDS = 8
_CAUGHT_UP = "SELECT started_at = pg_postmaster_start_time() AND NOT EXISTS (SELECT FROM holds) FROM last_database"
_PAUSES = "SELECT FROM events WHERE stream = %s AND type = 'ProcessingPaused'"


def _restart_and_time(server: EmbeddedPostgres) -> float:
    run(server.programs() / "pg_ctl", "stop", "-D", server.cluster, "-m", "fast").check_returncode()
    server.ensure_running()
    began = time.monotonic()
    with psycopg.connect(server.url, autocommit=True) as connection:
        while not connection.execute(_CAUGHT_UP).fetchall()[0][0]:
            time.sleep(0.02)
        seconds = time.monotonic() - began
        if connection.execute(_PAUSES, [CONTROLS_STREAM]).rowcount:
            raise RuntimeError("the ledger has been paused")
    return seconds


async def _trade(rig: Rig, per_second: int) -> None:
    async def post() -> None:
        with suppress(aiohttp.ClientError):  # the database is away
            await rig.post("/v1/charges", rig.order())

    began, sent = time.monotonic(), 0
    async with asyncio.TaskGroup() as posts:
        while per_second:
            posts.create_task(post())
            sent += 1
            await asyncio.sleep(began + sent / per_second - time.monotonic())


async def _measure(folder: Path, rates: list[int], rounds: int) -> None:
    async with running_rig(data_dir=folder) as rig:
        await rig.until_projected()
        for per_second in rates:
            trading, seconds = asyncio.create_task(_trade(rig, per_second)), []
            for _ in range(rounds):
                await asyncio.sleep(_TRADE_SECONDS)
                seconds.append(await asyncio.to_thread(_restart_and_time, rig.database))
            trading.cancel()
            await asyncio.wait([trading])
            print(f"{per_second} charges a second: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--charges", type=int, default=100_000)
    parser.add_argument("--data-dir", type=Path, help="a ledger that `big_ledger` has filled")
    parser.add_argument("--rates", type=int, nargs="+", default=[0, 25, 50], help="charges a second meanwhile")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.data_dir is None:
            Path(scratch).chmod(0o755)
            filling = ("benchmarks.big_ledger", "--charges", str(options.charges), "--data-dir", scratch)
            subprocess.run([sys.executable, "-m", *filling], check=True)
        uvloop.run(_measure(options.data_dir or Path(scratch), options.rates, options.rounds))


if __name__ == "__main__":
    main()
